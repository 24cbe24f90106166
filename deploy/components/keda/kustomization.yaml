# Selections get a task queue and workers of their own, and each deployment follows its queue's backlog.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - selections
  - scaling.yaml
configMapGenerator:
  - name: turnstep-settings
    behavior: merge
    literals:
      - TURNSTEP_SELECTION_TASK_QUEUE=turnstep-selections
      - TURNSTEP_ROLE=conversations
patches:
  # Otherwise each `kubectl apply` would undo the scaling.
  - target: {kind: Deployment, name: turnstep-worker.*}
    patch: |
      - {op: remove, path: /spec/replicas}
