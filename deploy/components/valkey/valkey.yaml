# Selections go on without it, so it has one replica, no disk and no disruption budget.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstep-valkey
  labels: &labels
    app.kubernetes.io/name: turnstep
    app.kubernetes.io/component: valkey
spec:
  replicas: 1
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:9.1-alpine
          command: [valkey-server]
          args: [--save, "", --maxmemory, 192mb, --maxmemory-policy, allkeys-lru, --requirepass, $(VALKEY_PASSWORD)]
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: {name: turnstep-valkey, key: VALKEY_PASSWORD}
          ports:
            - {name: valkey, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: valkey}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: turnstep-valkey
spec:
  selector:
    app.kubernetes.io/name: turnstep
    app.kubernetes.io/component: valkey
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
