apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstep-server
  labels: &labels
    app.kubernetes.io/name: turnstep
    app.kubernetes.io/component: server
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: server
          image: turnstep
          command: [turnstep, serve, --host, 0.0.0.0, --port, "8000"]
          env: []  # for components to add to
          envFrom:
            - configMapRef: {name: turnstep-settings}
            - secretRef: {name: turnstep-temporal, optional: true}
            - secretRef: {name: turnstep-server}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          lifecycle:
            # Requests go on arriving until every node has heard that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: project, mountPath: /app, readOnly: true}
      volumes:
        - name: project
          configMap: {name: turnstep-project}
---
apiVersion: v1
kind: Service
metadata:
  name: turnstep-server
spec:
  selector:
    app.kubernetes.io/name: turnstep
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnstep-server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: turnstep
      app.kubernetes.io/component: server
