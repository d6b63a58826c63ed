# What a cluster adds to api.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: gauges-server-1
  namespace: meters
  labels: {app: gauges}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: gauges-server, uid: "1", controller: true}]
spec:
  containers: [{name: server, ports: [{name: https, containerPort: 6443}]}]
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: gauges-1, namespace: meters, labels: {kubernetes.io/service-name: gauges}}
addressType: IPv4
ports: [{name: api, port: 6443}]
endpoints: [{addresses: [192.0.2.1], conditions: {ready: true}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:auth-delegator"}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: extension-apiserver-authentication-reader, namespace: kube-system}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}]
