"""A TrainingTask's Jobs: one for each hospital, and one that reads the evaluation data."""

from fedchain.api.hospital import HospitalClient
from fedchain.api.task import TrainingTask
from fedchain.controllers import children, names, pods
from fedchain.controllers.diagnosis import is_filled, public_claim_cause
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import CREDENTIALS, hospital_folder
from fedchain.federation.settings import HospitalSettings, PublisherSettings
from fedchain.identity.credentials import Credentials, Identity


def training_name(task: TrainingTask, hospital: HospitalClient) -> str:
    return names.child("train", task.name, hospital.name, salt=task.metadata.uid)


def evaluation_name(task: TrainingTask) -> str:
    return names.child("evaluation", task.name, salt=task.metadata.uid)


def evaluation_claims(task: TrainingTask) -> dict[str, str]:
    sources = task.spec.publications()
    return {use: names.evaluation_claim(task.spec.consortium, source) for use, source in sources.items()}


def reads_forbidden_claim(job: Object, snapshot: Snapshot) -> bool:
    """By what the Job mounts, which may be from before its task was edited."""
    return job["metadata"]["labels"].get(names.COMPONENT) == "publisher" and any(
        public_claim_cause(snapshot, claim) for claim in pods.claims_in(job["spec"]["template"])
    )


def _issued(snapshot: Snapshot, task: TrainingTask, secret: str) -> Credentials | None:
    authority, credentials = snapshot.authority(task.spec.consortium), snapshot.credentials(secret)
    return credentials if authority and credentials and credentials.authority == authority.root.certificate else None


def training_job(task: TrainingTask, hospital: HospitalClient, snapshot: Snapshot) -> Object | None:
    ticket, edge = names.child("ticket", hospital.name), names.child("edge", hospital.spec.zone)
    credentials = _issued(snapshot, task, ticket)
    if not credentials or hospital.spec.remote or hospital.spec.zone not in snapshot.resources.meczones:
        return None
    dataset = task.dataset_at(hospital)
    claim = names.dataset_claim(hospital.name, dataset)
    if not is_filled(snapshot, claim):
        return None
    settings = HospitalSettings(
        edge=names.address(edge, snapshot.namespace),
        task=task.metadata.uid,
        dataset=dataset,
        private_datasets=hospital.private_datasets,
        path=names.data_path(claim, dataset),
        state=hospital_folder(names.STATE, hospital.name),
    )
    pod = pods.part(
        training_name(task, hospital),
        "hospital",
        settings,
        [
            pods.secret_mount(ticket, CREDENTIALS),
            pods.claim_mount(names.child("state", hospital.name), names.STATE, read_only=False),
            pods.claim_mount(claim, names.data_mount(claim), read_only=True),
        ],
        hospital.spec,
        snapshot.settings,
        [credentials.authority, Identity.of(credentials.certificate).membership.encode()],
        labels={names.TASK: task.name, names.HOSPITAL: hospital.name},
    )
    return children.job(pod, task, task.spec.suspend or snapshot.is_suspended(task.spec.consortium))


def evaluation_job(task: TrainingTask, snapshot: Snapshot) -> Object | None:
    secret = names.child("publisher", task.spec.consortium)
    if not (credentials := _issued(snapshot, task, secret)):
        return None
    claims = evaluation_claims(task)
    if any(public_claim_cause(snapshot, claim) or not is_filled(snapshot, claim) for claim in claims.values()):
        return None
    settings = PublisherSettings(
        coordinator=names.address(names.child("coordinator", task.spec.consortium), snapshot.namespace),
        task=task.metadata.uid,
        evaluation=task.spec.evaluation,
        model=task.spec.model,
        paths={use: names.data_path(claims[use], source) for use, source in task.spec.publications().items()},
        roots={use: names.data_mount(claim) for use, claim in claims.items()},
    )
    pod = pods.part(
        evaluation_name(task),
        "publisher",
        settings,
        [
            pods.secret_mount(secret, CREDENTIALS),
            *(
                pods.claim_mount(claim, names.data_mount(claim), read_only=True)
                for claim in sorted(set(claims.values()))
            ),
        ],
        snapshot.resources.consortia[task.spec.consortium].spec,
        snapshot.settings,
        [credentials.authority],
        labels={names.TASK: task.name},
    )
    return children.job(pod, task, task.spec.suspend or snapshot.is_suspended(task.spec.consortium))
