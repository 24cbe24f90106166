apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstep-worker
  labels: &labels
    app.kubernetes.io/name: turnstep
    app.kubernetes.io/component: worker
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
      # Longer than TURNSTEP_DRAIN_SECONDS, with time left to report results and flush telemetry.
      terminationGracePeriodSeconds: 150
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
        - name: worker
          image: turnstep
          command: [turnstep, worker]
          envFrom:
            - configMapRef: {name: turnstep-settings}
            - secretRef: {name: turnstep-temporal, optional: true}
            - secretRef: {name: turnstep-worker}
          env:
            - {name: TURNSTEP_HEALTH_PORT, value: "8080"}
            - {name: TURNSTEP_DRAIN_SECONDS, value: "120"}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            # No CPU limit: a throttled worker misses heartbeats, and its model calls are made again.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: project, mountPath: /app, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: project
          configMap: {name: turnstep-project}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnstep-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: turnstep
      app.kubernetes.io/component: worker
