# Generated from the models in fedchain.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingtasks.fedchain.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedchain.io
  scope: Namespaced
  names:
    kind: TrainingTask
    plural: trainingtasks
    shortNames:
    - task
    categories:
    - fedchain
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Round
      type: integer
      jsonPath: .status.round
      priority: 0
    - name: Rounds
      type: integer
      jsonPath: .spec.rounds
      priority: 0
    - name: Accuracy
      type: number
      jsonPath: .status.accuracy
      priority: 0
    - name: Epsilon
      type: number
      jsonPath: .status.epsilon
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Progressing")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        description: One model, trained by the hospitals of a consortium.
        properties:
          metadata:
            type: object
          spec:
            properties:
              consortium:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              dataset:
                description: Every hospital of the consortium that offers this dataset is asked.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              hospitalSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 1024
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)
                    maxItems: 64
                    type: array
                type: object
                description: Narrows the hospitals by their labels.
              minHospitals:
                maximum: 100000
                minimum: 1
                type: integer
                description: 'How many must accept before the task starts. Default: all that are selected.'
              quorum:
                maximum: 100000
                minimum: 1
                type: integer
                description: 'How many a round needs. Default: `encryption.minGroup` or, unencrypted, `minHospitals` up to
                  3.'
              deadlineSeconds:
                description: How long each step of a round waits for a hospital. One that is not connected gets at most 20
                  seconds.
                maximum: 604800
                minimum: 1
                type: integer
                default: 3600
              fraction:
                description: The share of the hospitals that each round picks, and at least `quorum`. Those picked least often
                  go first.
                maximum: 1
                minimum: 0.0001
                type: number
                default: 1.0
                x-kubernetes-validations:
                - rule: self >= 0.0001
                  message: must be at least 0.0001
              asynchronous:
                description: A round closes once enough updates are in. A slower hospital's joins a later round, at a lower
                  weight.
                properties:
                  buffer:
                    maximum: 100000
                    minimum: 1
                    type: integer
                    description: 'How many updates close a round. Default: three quarters of its hospitals, and at least `quorum`.'
                  maxStaleness:
                    description: "An update that is more rounds late than this is dropped. One that is s late counts 1 / \u221A\
                      (1 + s)."
                    maximum: 1000
                    minimum: 1
                    type: integer
                    default: 20
                type: object
              screening:
                properties:
                  enabled:
                    description: Whether updates, or encrypted totals, are judged by their effect, and their senders left
                      out.
                    type: boolean
                    default: true
                  trustCounts:
                    description: Weigh hospitals by the sizes that they state, however uneven.
                    type: boolean
                    default: false
                type: object
                default:
                  enabled: true
                  trustCounts: false
              model:
                properties:
                  name:
                    description: '`ecg`, `cnn`, `linear` or `mlp`; an installed model of your own; or one of timm''s, such
                      as `resnet50`.'
                    maxLength: 100
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                    type: string
                  train:
                    enum:
                    - Head
                    - LastBlocks
                    - All
                    type: string
                    description: 'How much of a timm model learns. Default: Head.'
                  blocks:
                    maximum: 1000
                    minimum: 1
                    type: integer
                    description: 'How many stages `LastBlocks` trains. Default: 1.'
                  weights:
                    properties:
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
                    required:
                    - path
                    type: object
                    description: 'A folder with a timm model''s `model.safetensors`. Default: the coordinator downloads it
                      from Hugging Face.'
                  imageSize:
                    maximum: 2048
                    minimum: 16
                    type: integer
                    description: 'Pictures are resized to squares of this side. Default: 64 for the built-in models, and otherwise
                      224.'
                  startFrom:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    description: The name or UID of an earlier task of the consortium, with the same model, whose result this
                      one starts from.
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: train and weights apply only to timm's models
                  rule: '!(self.name in [''ecg'', ''cnn'', ''linear'', ''mlp'']) || !(has(self.train) || has(self.weights))'
                - message: 'blocks needs train: LastBlocks'
                  rule: '!has(self.blocks) || (has(self.train) && self.train == ''LastBlocks'')'
                - message: set either weights or startFrom
                  rule: '!(has(self.weights) && has(self.startFrom))'
              classes:
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 1000
                minItems: 2
                type: array
                description: 'Those of a Table or of pictures. Default: those in the evaluation data. Quote `"N"`, `"No"`
                  and numbers.'
              rounds:
                maximum: 100000
                minimum: 1
                type: integer
                default: 40
              targetAccuracy:
                exclusiveMinimum: true
                maximum: 1
                type: number
                description: Ends the task, as a success, after the first round that reaches it on the validation set.
                minimum: 0
              training:
                description: Each field overrides the model's own default.
                properties:
                  localSteps:
                    maximum: 10000
                    minimum: 1
                    type: integer
                    description: Steps that each hospital takes in a round.
                  localEpochs:
                    exclusiveMinimum: true
                    maximum: 100
                    type: number
                    description: 'In place of `localSteps`: expected passes over its data, so that a larger hospital takes
                      more steps.'
                    minimum: 0
                  batchSize:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: 'Expected patients, or under `unit: Example` or with privacy off, examples, in a step.'
                  learningRate:
                    exclusiveMinimum: true
                    maximum: 1000
                    type: number
                    description: In the first round. It falls in a straight line over the rounds.
                    minimum: 0
                  clipNorm:
                    maximum: 1000
                    minimum: 0.001
                    type: number
                    description: The bound on one patient's, or one example's, gradient.
                    x-kubernetes-validations:
                    - rule: self >= 0.001
                      message: must be at least 0.001
                type: object
                x-kubernetes-validations:
                - message: set either localSteps or localEpochs
                  rule: '!(has(self.localSteps) && has(self.localEpochs))'
                default: {}
              strategy:
                properties:
                  name:
                    description: One of those in the page on training, or an installed strategy, whose name has a dot.
                    maxLength: 100
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                    type: string
                    default: FedAvgM
                  momentum:
                    exclusiveMaximum: true
                    minimum: 0
                    type: number
                    description: 'FedAvgM''s share of the last round''s movement that is kept. Default: 0.7.'
                    maximum: 1
                  optimizer:
                    enum:
                    - Adam
                    - Adagrad
                    type: string
                    description: 'FedOpt''s. Default: Adam.'
                  serverLearningRate:
                    maximum: 64
                    minimum: 1.0e-09
                    type: number
                    description: 'For FedOpt and FedYogi: about how far a weight moves in a round. Default: the model''s own.'
                    x-kubernetes-validations:
                    - rule: self >= 1e-09
                      message: must be at least 1e-09
                  beta1:
                    exclusiveMaximum: true
                    minimum: 0
                    type: number
                    description: 'For FedOpt and FedYogi. Default: 0.7.'
                    maximum: 1
                  beta2:
                    exclusiveMaximum: true
                    exclusiveMinimum: true
                    type: number
                    description: 'For FedOpt and FedYogi. Default: 0.99.'
                    minimum: 0
                    maximum: 1
                  tau:
                    maximum: 64
                    minimum: 1.0e-12
                    type: number
                    description: 'For FedOpt and FedYogi. Default: three tenths of the server''s learning rate.'
                    x-kubernetes-validations:
                    - rule: self >= 1e-12
                      message: must be at least 1e-12
                  mu:
                    maximum: 1000
                    minimum: 0
                    type: number
                    description: 'FedProx''s. Default: 0.01.'
                  trim:
                    exclusiveMaximum: true
                    exclusiveMinimum: true
                    type: number
                    description: 'The share of the hospitals that TrimmedMean leaves out at each end. Default: 0.3.'
                    minimum: 0
                    maximum: 0.5
                  faulty:
                    maximum: 100000
                    minimum: 0
                    type: integer
                    description: 'How many of n updates MultiKrum leaves out. Default, and at most: (n - 3) / 2.'
                type: object
                x-kubernetes-validations:
                - message: name must be one of FedAvg, FedAvgM, FedOpt, FedYogi, FedProx, FedNova, SCAFFOLD, TrimmedMean,
                    Median, MultiKrum, or the name of an installed one, with a dot in it
                  rule: self.name in ['FedAvg', 'FedAvgM', 'FedOpt', 'FedYogi', 'FedProx', 'FedNova', 'SCAFFOLD', 'TrimmedMean',
                    'Median', 'MultiKrum'] || self.name.contains('.')
                - message: momentum applies only to FedAvgM
                  rule: self.name in ['FedAvgM'] || !has(self.momentum)
                - message: optimizer applies only to FedOpt
                  rule: self.name in ['FedOpt'] || !has(self.optimizer)
                - message: serverLearningRate applies only to FedOpt and FedYogi
                  rule: self.name in ['FedOpt', 'FedYogi'] || !has(self.serverLearningRate)
                - message: beta1 applies only to FedOpt and FedYogi
                  rule: self.name in ['FedOpt', 'FedYogi'] || !has(self.beta1)
                - message: beta2 applies only to FedOpt and FedYogi
                  rule: self.name in ['FedOpt', 'FedYogi'] || !has(self.beta2)
                - message: tau applies only to FedOpt and FedYogi
                  rule: self.name in ['FedOpt', 'FedYogi'] || !has(self.tau)
                - message: mu applies only to FedProx
                  rule: self.name in ['FedProx'] || !has(self.mu)
                - message: trim applies only to TrimmedMean
                  rule: self.name in ['TrimmedMean'] || !has(self.trim)
                - message: faulty applies only to MultiKrum
                  rule: self.name in ['MultiKrum'] || !has(self.faulty)
                default:
                  name: FedAvgM
              privacy:
                properties:
                  enabled:
                    description: Without it, a private dataset needs `allowances.withoutPrivacy`.
                    type: boolean
                    default: true
                  epsilon:
                    description: For the whole task, at each hospital.
                    maximum: 100
                    minimum: 0.01
                    type: number
                    default: 1.0
                    x-kubernetes-validations:
                    - rule: self >= 0.01
                      message: must be at least 0.01
                  delta:
                    maximum: 0.01
                    minimum: 1.0e-12
                    type: number
                    default: 1.0e-05
                    x-kubernetes-validations:
                    - rule: self >= 1e-12
                      message: must be at least 1e-12
                  unit:
                    description: 'What the guarantee hides: all of one patient''s examples, or one example.'
                    enum:
                    - Patient
                    - Example
                    type: string
                    default: Patient
                  evenWithFewPatients:
                    description: Has a hospital take part although its noise would drown what its patients can teach.
                    type: boolean
                    default: false
                type: object
                default:
                  enabled: true
                  epsilon: 1.0
                  delta: 1.0e-05
                  unit: Patient
                  evenWithFewPatients: false
              encryption:
                properties:
                  scheme:
                    description: With `None`, the edge sees each hospital's (differentially private) update, and the coordinator
                      the model.
                    enum:
                    - BFV
                    - CKKS
                    - None
                    type: string
                    default: BFV
                  minGroup:
                    description: The fewest updates in a total that hospitals open. With 2, each can work out the other's.
                    maximum: 100000
                    minimum: 2
                    type: integer
                    default: 3
                  publisherKey:
                    maxLength: 44
                    pattern: ^[A-Za-z0-9+/]{43}=$
                    type: string
                    description: What `fedchain keygen` prints. It opens the final model alone. Without it, only the member
                      hospitals can.
                type: object
                x-kubernetes-validations:
                - message: publisherKey applies only with encryption
                  rule: self.scheme != 'None' || !has(self.publisherKey)
                default:
                  scheme: BFV
                  minGroup: 3
              compression:
                description: What an update leaves out stays at the hospital, and is added to its next one.
                properties:
                  bits:
                    enum:
                    - 8
                    - 4
                    type: integer
                    description: 'For each weight. Default: full precision.'
                  keep:
                    description: The share of the weights that each round sends, in turns.
                    maximum: 1
                    minimum: 0.01
                    type: number
                    default: 1.0
                    x-kubernetes-validations:
                    - rule: self >= 0.01
                      message: must be at least 0.01
                type: object
                default:
                  keep: 1.0
              rewards:
                properties:
                  pool:
                    description: Whole units, in whatever the consortium has agreed that they stand for.
                    maximum: 1000000000000000
                    minimum: 0
                    type: integer
                  weights:
                    description: Only their ratios matter. A measure that tells nothing leaves its part to the others.
                    properties:
                      examples:
                        description: Examples in accepted updates.
                        maximum: 1000000
                        minimum: 0
                        type: integer
                        default: 40
                      improvement:
                        description: The fall in validation errors that a hospital's updates caused. Needs a validation set,
                          and no encryption.
                        maximum: 1000000
                        minimum: 0
                        type: integer
                        default: 40
                      rounds:
                        description: Committed rounds taken part in.
                        maximum: 1000000
                        minimum: 0
                        type: integer
                        default: 20
                    type: object
                    x-kubernetes-validations:
                    - message: at least one weight must be above zero
                      rule: self.examples + self.improvement + self.rounds > 0
                    default:
                      examples: 40
                      improvement: 40
                      rounds: 20
                required:
                - pool
                type: object
              evaluation:
                description: Without it, each hospital releases one noised score on its held-out patients at the end.
                properties:
                  validation:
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
                        description: 'A table of the pictures'' classes, relative to `path`. Default: the classes are the
                          folders in `path`.'
                      file:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: 'The column of `labels` that says which picture a row is about. Default: the first.'
                    required:
                    - format
                    - path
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
                    description: Scored after every round; also gives a Table's scaling.
                  test:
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
                        description: 'A table of the pictures'' classes, relative to `path`. Default: the classes are the
                          folders in `path`.'
                      file:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: 'The column of `labels` that says which picture a row is about. Default: the first.'
                    required:
                    - format
                    - path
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
                    description: Checked before the task starts, and scored once, at the end.
                type: object
                x-kubernetes-validations:
                - message: evaluation needs a validation set or a test set
                  rule: has(self.validation) || has(self.test)
              seed:
                description: Fixes the initial weights and, with privacy off, the batches. Never the privacy noise.
                maximum: 2147483647
                minimum: 0
                type: integer
                default: 0
              attempt:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: A task whose name and spec have finished before shows that result. Set or raise this to train
                  again.
              suspend:
                description: Pauses the task. The only field that can change once the task has started.
                type: boolean
                default: false
            required:
            - consortium
            - dataset
            - model
            type: object
            x-kubernetes-validations:
            - message: targetAccuracy needs evaluation.validation
              rule: '!has(self.targetAccuracy) || (has(self.evaluation) && has(self.evaluation.validation))'
            - message: 'rewards that follow improvement alone need evaluation.validation and encryption.scheme: None'
              rule: '!has(self.rewards) || self.rewards.weights.examples + self.rewards.weights.rounds > 0 || (has(self.evaluation)
                && has(self.evaluation.validation) && self.encryption.scheme == ''None'')'
            - message: 'Median, TrimmedMean and MultiKrum compare single updates, which encryption hides: choose a strategy
                that needs only the sum, such as FedAvgM, or set encryption.scheme: None'
              rule: self.encryption.scheme == 'None' || !(self.strategy.name in ['Median', 'TrimmedMean', 'MultiKrum'])
            - message: quorum cannot be below encryption.minGroup
              rule: self.encryption.scheme == 'None' || !has(self.quorum) || self.quorum >= self.encryption.minGroup
            - message: 'compression.keep is so small that some weights would never be sent: raise it, or the rounds'
              rule: double(self.rounds) * double(self.compression.keep) >= 0.999
            - message: 'asynchronous weighs single updates, which encryption hides: remove it, or set encryption.scheme: None'
              rule: '!has(self.asynchronous) || self.encryption.scheme == ''None'''
            - message: neither asynchronous nor SCAFFOLD works with compression
              rule: '!(has(self.asynchronous) || self.strategy.name == ''SCAFFOLD'') || (!has(self.compression.bits) && double(self.compression.keep)
                == 1.0)'
            - message: asynchronous works with neither SCAFFOLD nor a fraction
              rule: '!has(self.asynchronous) || (self.strategy.name != ''SCAFFOLD'' && double(self.fraction) == 1.0)'
            - message: training.clipNorm applies only with privacy
              rule: self.privacy.enabled || !has(self.training.clipNorm)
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
              phase:
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                type: string
              round:
                type: integer
                description: Rounds finished.
              accuracy:
                type: number
                description: On the validation set while the task runs, and on the test data at the end.
              macroF1:
                type: number
              recall:
                additionalProperties:
                  type: number
                type: object
              epsilon:
                type: number
                description: The most that any hospital has spent on this task.
              checkpoint:
                type: string
                description: The CID of the newest committed checkpoint.
              startedAt:
                type: string
                description: When the first round opened.
              openableBy:
                type: string
                description: Who can open the model.
              resultOf:
                type: string
                description: The UID under which the ledger holds this result, if a task of this name and spec had already
                  finished.
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and dashes
          rule: self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
        - message: spec.consortium cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.consortium) == has(oldSelf.spec.consortium)
            && (!has(self.spec.consortium) || self.spec.consortium == oldSelf.spec.consortium))'
        - message: spec.dataset cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.dataset) == has(oldSelf.spec.dataset)
            && (!has(self.spec.dataset) || self.spec.dataset == oldSelf.spec.dataset))'
        - message: spec.hospitalSelector cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.hospitalSelector) == has(oldSelf.spec.hospitalSelector)
            && (!has(self.spec.hospitalSelector) || self.spec.hospitalSelector == oldSelf.spec.hospitalSelector))'
        - message: spec.minHospitals cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.minHospitals) == has(oldSelf.spec.minHospitals)
            && (!has(self.spec.minHospitals) || self.spec.minHospitals == oldSelf.spec.minHospitals))'
        - message: spec.quorum cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.quorum) == has(oldSelf.spec.quorum)
            && (!has(self.spec.quorum) || self.spec.quorum == oldSelf.spec.quorum))'
        - message: spec.deadlineSeconds cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.deadlineSeconds) == has(oldSelf.spec.deadlineSeconds)
            && (!has(self.spec.deadlineSeconds) || self.spec.deadlineSeconds == oldSelf.spec.deadlineSeconds))'
        - message: spec.fraction cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.fraction) == has(oldSelf.spec.fraction)
            && (!has(self.spec.fraction) || self.spec.fraction == oldSelf.spec.fraction))'
        - message: spec.asynchronous cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.asynchronous) == has(oldSelf.spec.asynchronous)
            && (!has(self.spec.asynchronous) || self.spec.asynchronous == oldSelf.spec.asynchronous))'
        - message: spec.screening cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.screening) == has(oldSelf.spec.screening)
            && (!has(self.spec.screening) || self.spec.screening == oldSelf.spec.screening))'
        - message: spec.model cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.model) == has(oldSelf.spec.model)
            && (!has(self.spec.model) || self.spec.model == oldSelf.spec.model))'
        - message: spec.classes cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.classes) == has(oldSelf.spec.classes)
            && (!has(self.spec.classes) || self.spec.classes == oldSelf.spec.classes))'
        - message: spec.rounds cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.rounds) == has(oldSelf.spec.rounds)
            && (!has(self.spec.rounds) || self.spec.rounds == oldSelf.spec.rounds))'
        - message: spec.targetAccuracy cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.targetAccuracy) == has(oldSelf.spec.targetAccuracy)
            && (!has(self.spec.targetAccuracy) || self.spec.targetAccuracy == oldSelf.spec.targetAccuracy))'
        - message: spec.training cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.training) == has(oldSelf.spec.training)
            && (!has(self.spec.training) || self.spec.training == oldSelf.spec.training))'
        - message: spec.strategy cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.strategy) == has(oldSelf.spec.strategy)
            && (!has(self.spec.strategy) || self.spec.strategy == oldSelf.spec.strategy))'
        - message: spec.privacy cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.privacy) == has(oldSelf.spec.privacy)
            && (!has(self.spec.privacy) || self.spec.privacy == oldSelf.spec.privacy))'
        - message: spec.encryption cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.encryption) == has(oldSelf.spec.encryption)
            && (!has(self.spec.encryption) || self.spec.encryption == oldSelf.spec.encryption))'
        - message: spec.compression cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.compression) == has(oldSelf.spec.compression)
            && (!has(self.spec.compression) || self.spec.compression == oldSelf.spec.compression))'
        - message: spec.rewards cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.rewards) == has(oldSelf.spec.rewards)
            && (!has(self.spec.rewards) || self.spec.rewards == oldSelf.spec.rewards))'
        - message: spec.evaluation cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.evaluation) == has(oldSelf.spec.evaluation)
            && (!has(self.spec.evaluation) || self.spec.evaluation == oldSelf.spec.evaluation))'
        - message: spec.seed cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.seed) == has(oldSelf.spec.seed)
            && (!has(self.spec.seed) || self.spec.seed == oldSelf.spec.seed))'
        - message: spec.attempt cannot change once the task has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.startedAt) || (has(self.spec.attempt) == has(oldSelf.spec.attempt)
            && (!has(self.spec.attempt) || self.spec.attempt == oldSelf.spec.attempt))'
