# One cache for all workers, and the way from them to the server for drafts.
# List it after the KEDA component, whose workers it patches too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - valkey.yaml
patches:
  - target: {kind: Deployment, name: turnstep-(worker.*|server)}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: VALKEY_PASSWORD, valueFrom: {secretKeyRef: {name: turnstep-valkey, key: VALKEY_PASSWORD}}}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: TURNSTEP_CACHE_URL, value: "redis://:$(VALKEY_PASSWORD)@turnstep-valkey:6379"}
