# For KEDA 2.17.2 or later. It reads each ...FromEnv from the workers' own environment.
# A backlog leaves out work in flight, so neither deployment scales to zero.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: turnstep-worker
spec:
  scaleTargetRef: {name: turnstep-worker}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: temporal
      metadata:
        endpointFromEnv: TEMPORAL_ADDRESS
        namespaceFromEnv: TEMPORAL_NAMESPACE
        apiKeyFromEnv: TEMPORAL_API_KEY
        taskQueueFromEnv: TURNSTEP_TASK_QUEUE
        queueTypes: workflow,activity
        targetQueueSize: "5"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: turnstep-worker-selections
spec:
  scaleTargetRef: {name: turnstep-worker-selections}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: temporal
      metadata:
        endpointFromEnv: TEMPORAL_ADDRESS
        namespaceFromEnv: TEMPORAL_NAMESPACE
        apiKeyFromEnv: TEMPORAL_API_KEY
        taskQueueFromEnv: TURNSTEP_SELECTION_TASK_QUEUE
        queueTypes: activity
        targetQueueSize: "5"
