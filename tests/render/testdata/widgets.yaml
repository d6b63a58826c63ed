apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.parts.example.org
spec:
  group: parts.example.org
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1alpha1
      served: false
      storage: false
      schema:
        openAPIV3Schema: {type: object}
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema: {type: object}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            serial:
              description: No float holds 9007199254740993.
              type: integer
              format: int64
              default: 9007199254740993
              enum: [9007199254740993, -9223372036854775807, 90071992547409931]
            code:
              type: string
              default: "9007199254740993"
              maxLength: 9223372036854775807
              pattern: '^\d+$'
            share:
              type: number
              default: 1.2345678901234567
          description: |
            Text that a template or a splitter could take for its own:

            ---
            kind: Secret
            {{ .Release.Name }} {{ fail "evaluated" }} <no value> $(HOME) %s
            # Source: "quoted", back\slash, naïve, 部品, 🔩
