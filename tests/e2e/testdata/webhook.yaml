apiVersion: v1
kind: Pod
metadata: {name: webhook, namespace: NAMESPACE, labels: {app: webhook}}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: webhook
      image: annex.test/webhook:e2e
      imagePullPolicy: Never
      env: [{name: CERT, value: CERT_PEM}, {name: KEY, value: KEY_PEM}]
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: NAMESPACE}
spec:
  selector: {app: webhook}
  ports: [{port: 443, targetPort: 8443}]
