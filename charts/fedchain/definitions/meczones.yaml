# Generated from the models in fedchain.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meczones.fedchain.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedchain.io
  scope: Namespaced
  names:
    kind: MECZone
    plural: meczones
    shortNames:
    - zone
    categories:
    - fedchain
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Consortium
      type: string
      jsonPath: .spec.consortium
      priority: 0
    - name: Endpoint
      type: string
      jsonPath: .status.endpoint
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        description: An edge aggregator that adds up the updates of nearby hospitals, for every task.
        properties:
          metadata:
            type: object
          spec:
            description: The Pod settings apply to the edge aggregator; `nodeSelector` puts it on the zone's nodes.
            properties:
              image:
                maxLength: 1024
                minLength: 1
                type: string
                description: Replaces the image that the chart sets.
              imagePullSecrets:
                items:
                  properties:
                    name:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                type: array
                description: Added to those that the chart sets.
              resources:
                properties:
                  requests:
                    additionalProperties:
                      minimum: 0
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                    description: 'As in a container. Write a fraction as a string: `500m`.'
                  limits:
                    additionalProperties:
                      minimum: 0
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                    description: 'As in a container; GPUs go here, as `nvidia.com/gpu: 1`.'
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                type: object
              tolerations:
                items:
                  properties:
                    key:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    operator:
                      enum:
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    tolerationSeconds:
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: a toleration takes a key, or the operator Exists and no value
                    rule: 'has(self.operator) && self.operator == ''Exists'' ? !has(self.value) || self.value == '''' : has(self.key)'
                maxItems: 64
                type: array
              priorityClassName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              runtimeClassName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              securityContext:
                properties:
                  runAsUser:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    default: 65532
                  runAsGroup:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    default: 65532
                  fsGroup:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    default: 65532
                  supplementalGroups:
                    items:
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    type: array
                    description: For data that only a group may read.
                type: object
              consortium:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              endpoint:
                properties:
                  type:
                    description: '`Passthrough` makes a plain Service, for a gateway of yours that passes TLS on unopened.'
                    enum:
                    - LoadBalancer
                    - NodePort
                    - Passthrough
                    type: string
                    default: LoadBalancer
                  hosts:
                    items:
                      maxLength: 253
                      pattern: ^([A-Za-z0-9]([-.A-Za-z0-9]*[A-Za-z0-9])?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[:.0-9A-Fa-f]*)$
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: 'Names or addresses for the edge''s certificate. Invitations carry the first. Default: the
                      load balancer''s.'
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: 'The one that hospitals dial. Default: 443, or the node port that Kubernetes picks.'
                  annotations:
                    additionalProperties:
                      type: string
                    maxProperties: 64
                    type: object
                    description: For the Service.
                type: object
                x-kubernetes-validations:
                - message: NodePort and Passthrough need hosts
                  rule: self.type == 'LoadBalancer' || has(self.hosts)
                description: Opens the edge to hospitals on their own premises.
              ledgerIdentitySecret:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                description: On an external Fabric network, the edge's identity, laid out as the Consortium's `identitySecret`.
            required:
            - consortium
            type: object
          status:
            properties:
              observedGeneration:
                type: integer
              conditions:
                items:
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endpoint:
                type: string
                description: What hospitals on their own premises dial.
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and dashes
          rule: self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
