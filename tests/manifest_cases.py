"""Manifests that both `fedchain run` and a real API server must refuse, or take."""

HEAD = "apiVersion: fedchain.io/v1alpha1\nkind: {}\nmetadata: {{name: {}}}\nspec: {{{}}}\n"


def _task(extra="", name="study", model="{name: ecg}"):
    return HEAD.format("TrainingTask", name, f"consortium: cardio, dataset: ecg, model: {model}, {extra}")


def _hospital(dataset="format: WFDB, trial: true", extra=""):
    return HEAD.format(
        "HospitalClient", "st-mary", f"zone: north, datasets: [{{name: ecg, path: data, {dataset}}}], {extra}"
    )


BUDGET = "budget: {epsilon: 3, delta: 1e-5, unit: Example}"

TAKEN = [
    HEAD.format("Consortium", "cardio", ""),
    "apiVersion: fedchain.io/v1alpha1\nkind: Consortium\nmetadata: {name: bare}\n",
    HEAD.format("MECZone", "north", "consortium: cardio, nodeSelector: {zone: north}"),
    _hospital(),
    _hospital(f"format: WFDB, {BUDGET}"),
    _hospital(f"format: WFDB, {BUDGET}, cohort: adults, allowances: {{withoutPrivacy: true}}"),
    _hospital(extra="resources: {limits: {nvidia.com/gpu: 1, memory: 2Gi}, requests: {cpu: 500m}}"),
    _hospital(extra="tolerations: [{operator: Exists}, {key: gpu, value: big, effect: NoSchedule}]"),
    HEAD.format("Consortium", "cardio", "organisations: [{name: a}, {name: b, nodeSelector: {site: b}}]"),
    HEAD.format(
        "Consortium", "cardio", "ledger: {external: {peers: ['p:1'], channel: c, mspId: M, identitySecret: s}}"
    ),
    _task(),
    _task("rewards: {pool: 5000}"),
    _task("asynchronous: {}, encryption: {scheme: None}, strategy: {name: FedOpt, optimizer: Adagrad}"),
    _task("strategy: {name: acme.signs}", model="{name: resnet50.a1_in1k, train: LastBlocks, weights: {path: w}}"),
    _hospital("format: acme.edf, trial: true"),
    _hospital('format: Table, trial: true, label: z, missing: {x: ["777", "999"]}, encoding: cp1252, decimal: ","'),
    _hospital('format: Table, trial: true, label: z, missing: {"*": "-9"}, relabel: {"2": "1"}'),
    _task("fraction: 0.2, screening: {trustCounts: true}, strategy: {name: SCAFFOLD}"),
    _task("encryption: {scheme: CKKS, minGroup: 2}, compression: {bits: 4, keep: 0.1}, quorum: 2"),
    _task("encryption: {scheme: None}, strategy: {name: TrimmedMean, trim: 0.1}, compression: {keep: 1}"),
    _task("privacy: {epsilon: 0.5, delta: 1e-5, unit: Example}, encryption: {scheme: None}"),
    _task("privacy: {enabled: false}, rounds: 3.0, evaluation: null"),
    _task('classes: ["N", "No", "1"], strategy: {name: FedAvgM, momentum: 0}'),
    _task("hospitalSelector: {matchExpressions: [{key: tier, operator: In, values: [a]}]}"),
]

# Each with words that both refusals must hold.
REFUSED = [
    *(
        (_hospital(f"format: Table, trial: true, label: z, missing: {{x: {codes}}}"), "missing.x")
        for codes in ("-9", "0.5", "true", "{a: b}", "{}", '""', "[9]", '[""]', '[["9"]]')
    ),
    (_hospital("format: WFDB, trial: true, encoding: cp1252"), "encoding applies only to"),
    (_task("round: 3"), "spec.round"),
    (_task("privacy: {epsilom: 3}"), "spec.privacy.epsilom"),
    (_task("min_hospitals: 3"), "min_hospitals"),
    (_task("rounds: 0"), "spec.rounds"),
    (_task("rounds: 2.5"), "spec.rounds"),
    (_task('rounds: "3"'), "spec.rounds"),
    (_task("privacy: {epsilon: 0}"), "spec.privacy.epsilon"),
    (_task("privacy: {epsilon: .nan}"), "nan"),
    (_task("privacy: {delta: 0}"), "spec.privacy.delta"),
    (_task("training: {clipNorm: 0}"), "spec.training.clipNorm"),
    (_task("training: {learningRate: 0}"), "spec.training.learningRate"),
    (_hospital("format: WFDB, budget: {epsilon: 0, delta: 1e-5, unit: Patient}"), "budget.epsilon"),
    (_task("privacy: {delta: 1}"), "spec.privacy.delta"),
    (_task("privacy: {unit: patient}"), "spec.privacy.unit"),
    (_task("classes: [N, S]"), "spec.classes[0]"),
    (_task("strategy: {name: Median}"), "or set encryption.scheme: None"),
    (_task("strategy: {name: MultiKrum}, encryption: {scheme: CKKS}"), "compare single updates"),
    (_task("encryption: {minGroup: 1}"), "spec.encryption.minGroup"),
    (_task("encryption: {publisherKey: secret}"), "spec.encryption.publisherKey"),
    (_task(f"encryption: {{scheme: None, publisherKey: {'A' * 43}=}}"), "only with encryption"),
    (_task("compression: {keep: 0.01}"), "never be sent"),
    (_task("asynchronous: {}"), "remove it, or set encryption.scheme: None"),
    (_task("asynchronous: {}, encryption: {scheme: None}, fraction: 0.5"), "nor a fraction"),
    (_task("strategy: {name: SCAFFOLD}, compression: {bits: 8}"), "works with compression"),
    (_task("strategy: {name: FedProx, beta1: 0.5}"), "applies only to FedOpt and FedYogi"),
    (_task("training: {localSteps: 1, localEpochs: 1}"), "either localSteps or localEpochs"),
    (_task("quorum: 2"), "below encryption.minGroup"),
    (_task("compression: {bits: 16}"), "spec.compression.bits"),
    (_task("compression: {keep: 0}"), "spec.compression.keep"),
    (_task("rewards: {pool: -1}"), "spec.rewards.pool"),
    (_task("rewards: {pool: 1, weights: {examples: 0, improvement: 0, rounds: 0}}"), "above zero"),
    (_task("rewards: {pool: 1, weights: {examples: 0, rounds: 0}}"), "improvement alone"),
    (_task("targetAccuracy: 0.9"), "needs evaluation.validation"),
    (_task(model="{name: 'hf-hub:x/y'}"), "model.name"),
    (_task(model="{name: cnn, train: All}"), "apply only to timm's models"),
    (_task(model="{name: resnet50, blocks: 2}"), "blocks needs train: LastBlocks"),
    (_task("strategy: {name: FedMagic}"), "name must be one of FedAvg"),
    (_task("strategy: {name: FedAvg, momentum: 0.9}"), "momentum applies only to FedAvgM"),
    (_task("privacy: {enabled: false}, training: {clipNorm: 1}"), "clipNorm applies only with privacy"),
    (_task("evaluation: {}"), "evaluation needs"),
    (_task("evaluation: {test: {format: Table, path: x}}"), "a Table needs label"),
    (_task("hospitalSelector: {matchExpressions: [{key: tier, operator: In}]}"), "need values"),
    (_task(name="my.study"), "metadata.name"),
    (_task(name="s" * 64), "metadata.name"),
    (HEAD.format("MECZone", "north", ""), "spec.consortium"),
    (HEAD.format("Consortium", "cardio", "ledger: {orderers: 2}"), "spec.ledger.orderers"),
    (HEAD.format("Consortium", "cardio", "organisations: [{name: a}, {name: a}]"), "the same name"),
    (HEAD.format("Consortium", "cardio", "ledger: {type: Embedded}, organisations: [{name: a}]"), "apply only to"),
    (HEAD.format("Consortium", "cardio", "store: {type: Folder, external: {urls: ['http://a']}}"), "only to IPFS"),
    (HEAD.format("Consortium", "cardio", "store: {external: {urls: [/ip4/1]}}"), "urls[0]"),
    (HEAD.format("Consortium", "cardio", "storage: {size: lots}"), "spec.storage.size"),
    (_hospital("format: WFDB"), "either a budget or"),
    (_hospital(f"format: WFDB, trial: true, {BUDGET}"), "either a budget or"),
    (_hospital(f"format: WFDB, {BUDGET}, allowances: {{perExample: {{epsilon: 1, delta: 1e-5}}}}"), "per patient"),
    (_hospital("format: Dicom, trial: true"), "format must be one of WFDB"),
    (_hospital("format: DICOM, trial: true, label: x"), "labels and label go together"),
    (_hospital("format: WFDB, trial: true, label: x"), "label applies only to Table"),
    (_hospital("format: WFDB, budget: {epsilon: 3}"), "budget.delta"),
    (_hospital("format: WFDB, trial: true}, {name: ecg, path: x, format: WFDB, trial: true"), "the same name"),
    (_hospital(extra="tolerations: [{value: x}]"), "a toleration takes a key"),
    (_hospital(extra="securityContext: {runAsUser: 0}"), "runAsUser"),
]
