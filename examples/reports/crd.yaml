apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Report
    plural: reports
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .spec.image
      additionalPrinterColumns:
        - {name: Image, type: string, jsonPath: .spec.image}
        - {name: Scanner, type: string, jsonPath: .spec.scanner}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Report lists what a scan found in one image.
          type: object
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image:
                  description: The image that was scanned.
                  type: string
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a report cannot change its image}
                scanner:
                  description: The tool that scanned it.
                  type: string
                  default: unknown
                findings:
                  type: array
                  items:
                    type: object
                    required: [id, severity]
                    properties:
                      id: {type: string}
                      severity: {type: string, enum: [Low, Medium, High, Critical]}
                      title: {type: string}
            status:
              type: object
              properties:
                reviewed: {type: boolean}
