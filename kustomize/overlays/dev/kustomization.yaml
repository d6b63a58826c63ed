# One pod on SQLite, with self-managed TLS. Create the namespace first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: annex

resources:
  - ../../base
