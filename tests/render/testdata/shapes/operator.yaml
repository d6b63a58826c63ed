# An operator with each kind of webhook, whose certificate and caBundles come from cert-manager.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kilns
  annotations: {cert-manager.io/inject-ca-from: pottery/serving}
webhooks:
  - name: check.kilns.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: hooks, namespace: pottery, path: /check}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kilns
  annotations: {cert-manager.io/inject-ca-from: pottery/serving}
webhooks:
  - name: fill.kilns.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      caBundle: Cg==
      service: {name: hooks, namespace: pottery, path: /fill, port: 443}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kilns.example.com
  annotations: {cert-manager.io/inject-ca-from: pottery/serving}
spec:
  group: example.com
  names: {kind: Kiln, plural: kilns}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {name: hooks, namespace: pottery, path: /convert}
---
apiVersion: v1
kind: Service
metadata: {name: hooks, namespace: pottery}
spec:
  selector: {role: manager}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: manager, namespace: pottery}
spec:
  selector: {matchLabels: {role: manager}}
  template:
    metadata: {labels: {role: manager}}
    spec:
      containers:
        - {name: metrics-proxy, image: example.com/proxy, ports: [{containerPort: 8443}]}
        - name: manager
          image: example.com/kilns
          ports: [{containerPort: 9443}]
          volumeMounts: [{name: certificate, mountPath: /tmp/serving-certs}]
      volumes: [{name: certificate, secret: {secretName: mounted-tls}}]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: pottery}
spec:
  secretName: mounted-tls # of the Certificate
  dnsNames: [hooks.pottery.svc]
  issuerRef: {kind: Issuer, name: from-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: from-root, namespace: pottery}
spec: {ca: {secretName: root-ca}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: root, namespace: pottery}
spec: {secretName: root-ca, isCA: true, commonName: root, issuerRef: {name: self-signed}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: unrelated, namespace: pottery}
spec: {secretName: unrelated, dnsNames: [metrics.pottery.svc], issuerRef: {name: self-signed}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: pottery}
spec: {selfSigned: {}}
