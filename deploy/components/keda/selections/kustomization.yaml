apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../base/worker
nameSuffix: -selections
labels:
  - pairs: {app.kubernetes.io/component: selections}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: TURNSTEP_ROLE, value: selections}}
