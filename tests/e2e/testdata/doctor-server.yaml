apiVersion: v1
kind: Pod
metadata: {name: SERVER, namespace: doctor-faults, labels: {app: SERVER}}
spec:
  terminationGracePeriodSeconds: 1
  serviceAccountName: server
  containers:
    - name: server
      image: annex.test/webhook:e2e
      imagePullPolicy: Never
      env: [{name: CERT, value: CERT_PEM}, {name: KEY, value: KEY_PEM}]
      ports: [{name: https, containerPort: 8443}]
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}
