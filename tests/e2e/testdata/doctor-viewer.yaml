# A user who may see APIServices and what runs in one namespace, but no Secret and no RBAC.
apiVersion: v1
kind: ServiceAccount
metadata: {name: viewer, namespace: doctor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: doctor-viewer}
rules:
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: doctor-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: doctor-viewer}
subjects: [{kind: ServiceAccount, name: viewer, namespace: doctor}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer, namespace: doctor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: viewer, namespace: doctor}]
