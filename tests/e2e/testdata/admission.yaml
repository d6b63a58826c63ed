# Each of these applies only to objects with the label admission=NAME.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: e2e}
webhooks:
  - name: mutate.example.com
    objectSelector: {matchLabels: {admission: mutate}}
    rules: [{apiGroups: [GROUPS], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]
    clientConfig: {caBundle: CA_BUNDLE, service: {name: webhook, namespace: NAMESPACE, path: /mutate}}
    admissionReviewVersions: [v1]
    sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: e2e}
webhooks:
  - name: validate.example.com
    objectSelector: {matchLabels: {admission: validate}}
    rules: [{apiGroups: [GROUPS], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]
    clientConfig: {caBundle: CA_BUNDLE, service: {name: webhook, namespace: NAMESPACE, path: /validate}}
    admissionReviewVersions: [v1]
    sideEffects: None
---
apiVersion: v1
kind: ConfigMap
metadata: {name: limits, namespace: NAMESPACE}
data: {replicas: "2"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: e2e}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    objectSelector: {matchLabels: {admission: policy}}
    resourceRules: [{apiGroups: [GROUPS], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]
  validations:
    - {expression: object.spec.replicas <= int(params.data.replicas), message: too many replicas}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: e2e}
spec:
  policyName: e2e
  paramRef: {name: limits, namespace: NAMESPACE, parameterNotFoundAction: Deny}
  validationActions: [Deny]
---
# annex may not read this policy's parameters, and has no need to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: e2e-unrelated}
spec:
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints:
    resourceRules: [{apiGroups: [unrelated.example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: e2e-unrelated}
spec:
  policyName: e2e-unrelated
  paramRef: {name: none, namespace: NAMESPACE, parameterNotFoundAction: Allow}
  validationActions: [Deny]
