# Generated from the models in fedchain.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hospitalclients.fedchain.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedchain.io
  scope: Namespaced
  names:
    kind: HospitalClient
    plural: hospitalclients
    shortNames:
    - hospital
    categories:
    - fedchain
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Zone
      type: string
      jsonPath: .spec.zone
      priority: 0
    - name: Spent
      type: number
      jsonPath: .status.budgets[0].spent
      priority: 0
    - name: Left
      type: number
      jsonPath: .status.budgets[0].left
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
        description: 'One hospital: its zone, the data it offers, and its privacy budget.'
        properties:
          metadata:
            type: object
          spec:
            description: The Pod settings apply to the hospital's training Jobs.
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
                description: The state volume, with the hospital's key and privacy spend. It outlives the HospitalClient.
                default:
                  size: 5Gi
              zone:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              datasets:
                description: Of a hospital in this cluster.
                items:
                  properties:
                    format:
                      description: WFDB, Heartbeats, Table, Images or DICOM, or an installed reader, whose name has a dot.
                      maxLength: 100
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                      type: string
                    columns:
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 1024
                      type: array
                      description: The names of all the columns of a Table that has no header.
                    categories:
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 1024
                      type: array
                      description: A Table's columns whose values are categories, even if they are numbers.
                    missing:
                      additionalProperties:
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 64
                        maxLength: 1024
                        maxProperties: 0
                        maximum: 0
                        minLength: 1
                        minProperties: 1
                        minimum: 1
                        not:
                          enum:
                          - true
                          - false
                        x-kubernetes-preserve-unknown-fields: true
                      maxProperties: 1024
                      type: object
                      description: For a Table's column, or `*` for all its inputs, a value or a list that means missing,
                        such as `"-9"`.
                    leads:
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 1024
                      type: array
                      description: 'The WFDB leads that may be read, best first. Default: lead II, or the nearest to it.'
                    encoding:
                      maxLength: 32
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_]*$
                      type: string
                      description: 'Of a table''s text, such as `cp1252` or `utf-16`. Default: UTF-8.'
                    decimal:
                      enum:
                      - .
                      - ','
                      type: string
                      description: The decimal mark of a column whose own numbers leave it in doubt, as `1,234` does.
                    path:
                      description: On a cluster, inside the claim. Under `fedchain run`, relative to the manifest.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    claimName:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                      description: 'The PersistentVolumeClaim that holds it. Default: `data-HOSPITAL`, or `evaluation-CONSORTIUM`.'
                    label:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: The column of classes, in a Table or in `labels`.
                    relabel:
                      additionalProperties:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxProperties: 1024
                      type: object
                      description: The class that a label stands for, where that is not the label itself.
                    patient:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: The column that says whose row it is.
                    patientPattern:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: 'A regular expression that finds the patient in a file''s path below `path`: its first
                        group, or all of it.'
                    ignore:
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 1024
                      type: array
                      description: Columns that the model must not see, such as row numbers.
                    include:
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 1024
                      type: array
                      description: Columns that the model may see, although they seem to identify people. Dates then count
                        as days.
                    labels:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: 'A table of the pictures'' classes, relative to `path`. Default: the classes are the folders
                        in `path`.'
                    file:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: 'The column of `labels` that says which picture a row is about. Default: the first.'
                    name:
                      description: What tasks call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    budget:
                      properties:
                        epsilon:
                          maximum: 1000
                          minimum: 0.01
                          type: number
                          x-kubernetes-validations:
                          - rule: self >= 0.01
                            message: must be at least 0.01
                        delta:
                          maximum: 0.01
                          minimum: 1.0e-12
                          type: number
                          x-kubernetes-validations:
                          - rule: self >= 1e-12
                            message: must be at least 1e-12
                        unit:
                          enum:
                          - Patient
                          - Example
                          type: string
                      required:
                      - epsilon
                      - delta
                      - unit
                      type: object
                      description: The most that all tasks together may spend on this hospital's patients.
                    allowances:
                      description: Tasks that the budget does not allow. What they release is outside its guarantee.
                      properties:
                        perExample:
                          properties:
                            epsilon:
                              maximum: 1000
                              minimum: 0.01
                              type: number
                              x-kubernetes-validations:
                              - rule: self >= 0.01
                                message: must be at least 0.01
                            delta:
                              maximum: 0.01
                              minimum: 1.0e-12
                              type: number
                              x-kubernetes-validations:
                              - rule: self >= 1e-12
                                message: must be at least 1e-12
                          required:
                          - epsilon
                          - delta
                          type: object
                          description: 'For all tasks with `unit: Example` together, where the budget is per patient.'
                        withoutPrivacy:
                          type: boolean
                          default: false
                      type: object
                      default:
                        withoutPrivacy: false
                    cohort:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: Declares that datasets of other cohorts have none of these patients, so that their spend
                        does not add up.
                    trial:
                      description: 'Public data: no budget, and any privacy setting.'
                      type: boolean
                      default: false
                    oneRecordPerPatient:
                      description: States that no patient has two rows, two pictures or two WFDB records.
                      type: boolean
                      default: false
                    heldOut:
                      maximum: 0.5
                      minimum: 0
                      type: number
                      description: 'The share of the patients that no task trains on, so that they can score its model. Default:
                        0.1.'
                  required:
                  - format
                  - path
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: format must be one of WFDB, Heartbeats, Table, Images, DICOM, or the name of an installed one,
                      with a dot in it
                    rule: self.format in ['WFDB', 'Heartbeats', 'Table', 'Images', 'DICOM'] || self.format.contains('.')
                  - message: a Table needs label, the name of its column of classes
                    rule: self.format != 'Table' || has(self.label)
                  - message: columns applies only to Table
                    rule: self.format in ['Table'] || !has(self.columns)
                  - message: categories applies only to Table
                    rule: self.format in ['Table'] || !has(self.categories)
                  - message: ignore applies only to Table, Heartbeats
                    rule: self.format in ['Table', 'Heartbeats'] || !has(self.ignore)
                  - message: decimal applies only to Table, Heartbeats
                    rule: self.format in ['Table', 'Heartbeats'] || !has(self.decimal)
                  - message: label applies only to Table, Heartbeats, Images, DICOM
                    rule: self.format in ['Table', 'Heartbeats', 'Images', 'DICOM'] || !has(self.label)
                  - message: patient applies only to Table, Heartbeats, Images, DICOM
                    rule: self.format in ['Table', 'Heartbeats', 'Images', 'DICOM'] || !has(self.patient)
                  - message: relabel applies only to Table, Heartbeats, Images, DICOM
                    rule: self.format in ['Table', 'Heartbeats', 'Images', 'DICOM'] || !has(self.relabel)
                  - message: encoding applies only to Table, Heartbeats, Images, DICOM
                    rule: self.format in ['Table', 'Heartbeats', 'Images', 'DICOM'] || !has(self.encoding)
                  - message: labels applies only to Images, DICOM
                    rule: self.format in ['Images', 'DICOM'] || !has(self.labels)
                  - message: file applies only to Images, DICOM
                    rule: self.format in ['Images', 'DICOM'] || !has(self.file)
                  - message: patientPattern applies only to WFDB, Images, DICOM
                    rule: self.format in ['WFDB', 'Images', 'DICOM'] || !has(self.patientPattern)
                  - message: leads applies only to WFDB
                    rule: self.format in ['WFDB'] || !has(self.leads)
                  - message: for pictures, labels and label go together, and patient and file need both
                    rule: '!(self.format in [''Images'', ''DICOM'']) || (has(self.labels) ? has(self.label) : !(has(self.label)
                      || has(self.patient) || has(self.file)))'
                  - message: include applies only to tables
                    rule: self.format == 'Table' || self.format.contains('.') || !has(self.include)
                  - message: set either patient or patientPattern
                    rule: '!(has(self.patient) && has(self.patientPattern))'
                  - message: 'a dataset needs either a budget or, for public data, trial: true'
                    rule: has(self.budget) != self.trial
                  - message: set either patient or oneRecordPerPatient
                    rule: '!(self.oneRecordPerPatient && (has(self.patient) || has(self.patientPattern)))'
                  - message: allowances.perExample applies only to a budget per patient
                    rule: '!has(self.allowances.perExample) || (has(self.budget) && self.budget.unit == ''Patient'')'
                maxItems: 64
                type: array
                default: []
              remote:
                properties:
                  datasets:
                    description: The names that its own policy file offers.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                required:
                - datasets
                type: object
                description: In place of `datasets`, for a hospital on its own premises, which joins by `kubectl fedchain
                  invite`.
            required:
            - zone
            type: object
            x-kubernetes-validations:
            - message: two datasets have the same name
              rule: self.datasets.all(a, self.datasets.exists_one(b, a.name == b.name))
            - message: set either datasets or remote
              rule: (self.datasets.size() > 0) != has(self.remote)
            - message: remote cannot be added or removed
              rule: has(self.remote) == has(oldSelf.remote)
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
              budgets:
                items:
                  description: "One lifetime budget. Tasks cost less together than their \u03B5 add up to, so the parts can\
                    \ exceed the whole."
                  properties:
                    dataset:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    allowance:
                      description: Whether this is `allowances.perExample`.
                      type: boolean
                    unit:
                      enum:
                      - Patient
                      - Example
                      type: string
                    epsilon:
                      type: number
                    delta:
                      type: number
                    spent:
                      type: number
                    reserved:
                      type: number
                    left:
                      description: "The largest \u03B5 that a new task in the same unit can ask."
                      type: number
                    leftOnceReleased:
                      description: The same, if the running tasks were to stop now.
                      type: number
                  required:
                  - dataset
                  - allowance
                  - unit
                  - epsilon
                  - delta
                  - spent
                  - reserved
                  - left
                  - leftOnceReleased
                  type: object
                type: array
                description: As the hospital last reported them, which it does during each task.
              certifiedUntil:
                type: string
                description: When a remote hospital's certificate expires, unless it is renewed.
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and dashes
          rule: self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
