apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker
  - server.yaml
# A generated name ends in a hash of the content, so a changed script or setting rolls the pods.
configMapGenerator:
  - name: turnstep-settings
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - TURNSTEP_TASK_QUEUE=turnstep
      - TURNSTEP_MODEL= # Workers do not start until an overlay sets it.
  - name: turnstep-project
    files:
      - project/turnstep.toml
      - project/greeter.agent
