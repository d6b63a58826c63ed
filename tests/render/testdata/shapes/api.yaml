# An aggregated API with its certificate in the manifests, a named port and the cluster's own roles.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.gauges.example.com}
spec:
  group: gauges.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: gauges, namespace: meters}
  caBundle: CA_BUNDLE
---
apiVersion: v1
kind: Service
metadata: {name: gauges, namespace: meters}
spec:
  selector: {app: gauges}
  ports: [{name: api, port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gauges-server, namespace: meters}
spec:
  selector: {matchLabels: {app: gauges}}
  template:
    metadata: {labels: {app: gauges, tier: api}}
    spec:
      serviceAccountName: gauges
      containers:
        - name: server
          image: example.com/gauges
          args: [--secure-port=6443, --tls-cert-file=/serving/tls.crt, --tls-private-key-file=/serving/tls.key]
          ports: [{name: https, containerPort: 6443}]
          volumeMounts: [{name: serving, mountPath: /serving}]
      volumes: [{name: serving, secret: {secretName: gauges-tls}}]
---
apiVersion: v1
kind: Secret
metadata: {name: gauges-tls, namespace: meters}
type: kubernetes.io/tls
data: {tls.crt: TLS_CERT, tls.key: TLS_KEY}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gauges, namespace: meters}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gauges-delegator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: gauges, namespace: meters}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gauges-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: gauges, namespace: meters}]
