# Servers that cannot run, each for one reason. Every account in the namespace may delegate.
apiVersion: v1
kind: ServiceAccount
metadata: {name: server, namespace: doctor-faults}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: doctor-faults}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: Group, name: "system:serviceaccounts:doctor-faults"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: doctor-faults, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: Group, name: "system:serviceaccounts:doctor-faults"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled-down, namespace: doctor-faults}
spec:
  replicas: 0
  selector: {matchLabels: {app: scaled-down}}
  template:
    metadata: {labels: {app: scaled-down}}
    spec:
      serviceAccountName: server
      containers:
        - name: server
          image: annex.test/webhook:e2e
          imagePullPolicy: Never
          ports: [{name: https, containerPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: no-account, namespace: doctor-faults}
spec:
  replicas: 1
  selector: {matchLabels: {app: no-account}}
  template:
    metadata: {labels: {app: no-account}}
    spec:
      serviceAccountName: missing
      containers:
        - name: server
          image: annex.test/webhook:e2e
          imagePullPolicy: Never
          ports: [{name: https, containerPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: no-image, namespace: doctor-faults}
spec:
  replicas: 1
  selector: {matchLabels: {app: no-image}}
  template:
    metadata: {labels: {app: no-image}}
    spec:
      serviceAccountName: server
      containers:
        - name: server
          image: annex.test/missing:e2e
          imagePullPolicy: Never
          ports: [{name: https, containerPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: no-secret, namespace: doctor-faults}
spec:
  replicas: 1
  selector: {matchLabels: {app: no-secret}}
  template:
    metadata: {labels: {app: no-secret}}
    spec:
      serviceAccountName: server
      containers:
        - name: server
          image: annex.test/webhook:e2e
          imagePullPolicy: Never
          ports: [{name: https, containerPort: 8443}]
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: missing}}]
