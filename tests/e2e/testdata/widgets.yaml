# Between them, these kinds use every feature of a CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wd], categories: [parts]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
      selectableFields: &fields [{jsonPath: .spec.color}]
      additionalPrinterColumns:
        - {name: Color, type: string, jsonPath: .spec.color}
        - {name: Replicas, type: integer, jsonPath: .spec.replicas, priority: 1}
        - {name: Web, type: integer, jsonPath: '.spec.ports[?(@.name=="web")].port'}
      schema: &schema
        openAPIV3Schema:
          description: A widget, <b>& "text"</b>.
          type: object
          properties:
            spec:
              type: object
              required: [color]
              x-kubernetes-validations:
                - {rule: "self.color != 'red' || self.replicas < 5", message: too many red ones}
              properties:
                color: {type: string, enum: [red, green, blue]}
                replicas: {type: integer, minimum: 0, default: 1}
                serial:
                  type: string
                  maxLength: 20
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the serial is immutable}]
                note: {type: string, nullable: true}
                size: {x-kubernetes-int-or-string: true}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      port: {type: integer, default: 80}
            status:
              type: object
              properties:
                replicas: {type: integer}
                selector: {type: string}
    - {name: v1beta1, served: true, storage: false, deprecated: true, schema: *schema, selectableFields: *fields}
    - {name: v1alpha1, served: false, storage: false, schema: *schema, selectableFields: *fields}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gateways.GROUP}
spec:
  group: GROUP
  scope: Cluster
  names: {kind: Gateway, plural: gateways}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: CA_BUNDLE, service: {name: webhook, namespace: NAMESPACE, path: /convert}}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {host: {type: string}}}}
    - name: v2
      served: true
      storage: false
      schema: {openAPIV3Schema: {type: object, properties: {address: {type: string}}}}
