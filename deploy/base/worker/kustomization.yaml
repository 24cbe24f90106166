# A folder of its own, so that the KEDA component can make a second deployment from it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
