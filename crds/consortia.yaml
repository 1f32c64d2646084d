# Generated from the models in fedchain.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consortia.fedchain.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedchain.io
  scope: Namespaced
  names:
    kind: Consortium
    plural: consortia
    shortNames:
    - cons
    categories:
    - fedchain
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ledger
      type: string
      jsonPath: .spec.ledger.type
      priority: 0
    - name: Store
      type: string
      jsonPath: .spec.store.type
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
        description: Hospitals that train together, with their certificate authority, coordinator, ledger and store.
        properties:
          metadata:
            type: object
          spec:
            description: The Pod settings apply to the coordinator, and to the Jobs that read evaluation data.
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
              storage:
                properties:
                  size:
                    minimum: 0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                    default: 5Gi
                  storageClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: 'Default: the cluster''s default class.'
                type: object
                description: The coordinator's volume, for the embedded ledger or the folder store. It outlives the Consortium.
                default:
                  size: 5Gi
              organisations:
                description: 'Default: one, named `hub`. A majority must endorse each transaction. The first holds the hub''s
                  identities.'
                items:
                  description: A member of the Fabric network, with an MSP and a peer. The Pod settings apply to its peer.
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
                          rule: 'has(self.operator) && self.operator == ''Exists'' ? !has(self.value) || self.value == ''''
                            : has(self.key)'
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
                    storage:
                      properties:
                        size:
                          minimum: 0
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                          default: 5Gi
                        storageClassName:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                          description: 'Default: the cluster''s default class.'
                      type: object
                      description: The peer's volume, which outlives the Consortium.
                      default:
                        size: 5Gi
                    name:
                      description: Also its MSP ID.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                default:
                - storage:
                    size: 5Gi
                  name: hub
              ledger:
                description: The Pod settings apply to the orderers.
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
                        rule: 'has(self.operator) && self.operator == ''Exists'' ? !has(self.value) || self.value == ''''
                          : has(self.key)'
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
                  storage:
                    properties:
                      size:
                        minimum: 0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                        default: 5Gi
                      storageClassName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: 'Default: the cluster''s default class.'
                    type: object
                    description: Each orderer's volume, which outlives the Consortium.
                    default:
                      size: 5Gi
                  type:
                    description: '`Embedded` is the same contract on SQLite, on the coordinator''s volume. `fedchain run`
                      always uses it.'
                    enum:
                    - Fabric
                    - Embedded
                    type: string
                    default: Fabric
                  orderers:
                    enum:
                    - 1
                    - 3
                    - 5
                    type: integer
                    default: 3
                  external:
                    properties:
                      peers:
                        description: Gateways, as `host:port`.
                        items:
                          maxLength: 300
                          pattern: ^[-.:\[\]A-Za-z0-9]+:[0-9]+$
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                      channel:
                        maxLength: 249
                        pattern: ^[A-Za-z0-9][-_.A-Za-z0-9]*$
                        type: string
                      chaincode:
                        maxLength: 249
                        pattern: ^[A-Za-z0-9][-_.A-Za-z0-9]*$
                        type: string
                        default: fedchain
                      mspId:
                        description: Of the coordinator's and the edges' identities.
                        maxLength: 249
                        pattern: ^[A-Za-z0-9][-_.A-Za-z0-9]*$
                        type: string
                      identitySecret:
                        description: The coordinator's identity as `tls.crt` and `tls.key`, and the peers' TLS authority as
                          `ca.crt`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - peers
                    - channel
                    - mspId
                    - identitySecret
                    type: object
                    description: A network that already runs, instead of one that the operator makes.
                type: object
                x-kubernetes-validations:
                - message: external applies only to Fabric
                  rule: self.type == 'Fabric' || !has(self.external)
                - message: type cannot change
                  rule: self.type == oldSelf.type
                - message: orderers cannot change
                  rule: self.orderers == oldSelf.orderers
                - message: external cannot be added or removed
                  rule: has(self.external) == has(oldSelf.external)
                default:
                  storage:
                    size: 5Gi
                  type: Fabric
                  orderers: 3
              store:
                description: The Pod settings apply to the IPFS nodes.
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
                        rule: 'has(self.operator) && self.operator == ''Exists'' ? !has(self.value) || self.value == ''''
                          : has(self.key)'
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
                  storage:
                    properties:
                      size:
                        minimum: 0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                        default: 5Gi
                      storageClassName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: 'Default: the cluster''s default class.'
                    type: object
                    description: Each node's volume, which outlives the Consortium.
                    default:
                      size: 5Gi
                  type:
                    description: '`Folder` is files named by CID, on the coordinator''s volume. `fedchain run` always uses
                      it.'
                    enum:
                    - IPFS
                    - Folder
                    type: string
                    default: IPFS
                  replicas:
                    maximum: 9
                    minimum: 1
                    type: integer
                    default: 2
                  external:
                    properties:
                      urls:
                        description: Of Kubo's RPC API, such as `http://ipfs.storage.svc:5001`.
                        items:
                          maxLength: 300
                          pattern: ^https?://([-.A-Za-z0-9]+|\[[:0-9a-fA-F]+\])(:[0-9]{1,5})?/?$
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                      tokenSecret:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose `token` is the API's bearer token.
                    required:
                    - urls
                    type: object
                    description: Nodes that already run, instead of a swarm that the operator makes.
                type: object
                x-kubernetes-validations:
                - message: external applies only to IPFS
                  rule: self.type == 'IPFS' || !has(self.external)
                - message: type cannot change
                  rule: self.type == oldSelf.type
                - message: replicas cannot change
                  rule: self.replicas == oldSelf.replicas
                - message: external cannot be added or removed
                  rule: has(self.external) == has(oldSelf.external)
                default:
                  storage:
                    size: 5Gi
                  type: IPFS
                  replicas: 2
              certificateSeconds:
                description: The life of every certificate but the authorities'. Under 600, the kubelet may deliver renewals
                  too late.
                maximum: 63072000
                minimum: 60
                type: integer
                default: 31536000
              suspend:
                description: Stops every Pod that has a volume. Nothing is lost, and tasks go on afterwards.
                type: boolean
                default: false
            type: object
            x-kubernetes-validations:
            - message: two organisations have the same name
              rule: self.organisations.all(a, self.organisations.exists_one(b, a.name == b.name))
            - message: organisations apply only to a Fabric network that the operator makes
              rule: (self.ledger.type == 'Fabric' && !has(self.ledger.external)) || self.organisations.all(a, a.name == 'hub')
            - message: organisations can only be added, and the first must stay first
              rule: self.organisations[0].name == oldSelf.organisations[0].name && oldSelf.organisations.all(a, self.organisations.exists(b,
                a.name == b.name))
            default:
              storage:
                size: 5Gi
              organisations:
              - name: hub
                storage:
                  size: 5Gi
              ledger:
                orderers: 3
                storage:
                  size: 5Gi
                type: Fabric
              store:
                replicas: 2
                storage:
                  size: 5Gi
                type: IPFS
              certificateSeconds: 31536000
              suspend: false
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
              authority:
                type: string
                description: The fingerprint of the certificate authority, as `fedchain audit verify` prints it.
            type: object
        required: []
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and dashes
          rule: self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
