"""A TrainingTask's Jobs and status."""

from dataclasses import replace
from datetime import datetime, timedelta

from fedchain.api.hospital import HospitalClient
from fedchain.api.task import ENDINGS, TaskStatus, TrainingTask
from fedchain.controllers import jobs
from fedchain.controllers.consortium import coordinator_cause, records_cause, suspended
from fedchain.controllers.diagnosis import condition_of, data_claim_cause, public_claim_cause, workload_cause
from fedchain.controllers.hospital import hospital_cause
from fedchain.controllers.plan import Finding, Plan, as_before, good, pending, problem, worst
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.zone import edge_cause
from fedchain.errors import listing
from fedchain.federation.messages import TaskProgress

# After the end, how long hospitals get to hear of it and leave.
_WIND_DOWN = timedelta(seconds=60)


def is_over(task: TrainingTask, now: datetime) -> bool:
    """Whether the task has ended and wound down, so that the coordinator can forget it."""
    ends = [each for each in (task.status.conditions if task.status else ()) if each.type in ENDINGS]
    return any(now - datetime.fromisoformat(each.last_transition_time) > _WIND_DOWN for each in ends)


def plan(task: TrainingTask, snapshot: Snapshot) -> Plan:
    result = _plan(task, snapshot)
    forbidden = [job for job in snapshot.jobs_by_task[task.name] if jobs.reads_forbidden_claim(job, snapshot)]
    result.unwanted += [job for job in forbidden if job not in result.unwanted]
    return result


def _plan(task: TrainingTask, snapshot: Snapshot) -> Plan:
    status, progress = task.status or TaskStatus(), _progress(task, snapshot)
    fields = status.model_dump(mode="json", exclude_none=True, exclude={"conditions"})
    existing = snapshot.jobs_by_task[task.name]
    if task.has_ended:
        kept = {each.type: Finding(each.status, each.reason, each.message) for each in status.conditions}
        lingering = [job for job in existing if is_over(task, snapshot.now) and not condition_of(job, "Complete")]
        return Plan(kept, unwanted=lingering, fields=fields)

    if progress and not _is_lost(status, progress):
        fields |= _figures(progress)
        if progress.phase in ENDINGS:
            ending = Finding("True", progress.phase, progress.message, warning=progress.phase != "Succeeded")
            findings = {"Progressing": pending(progress.phase, progress.message), progress.phase: ending}
            return Plan(findings, fields=fields | {"phase": progress.phase})
    started = "startedAt" in fields
    fields["openableBy"] = task.spec.encryption.openable_by
    fields["phase"] = "Suspended" if task.spec.suspend else "Running" if started else "Pending"

    hospitals = snapshot.resources.selected(task)
    made = [jobs.training_job(task, hospital, snapshot) for hospital in hospitals]
    wanted = {jobs.training_name(task, hospital) for hospital in hospitals if not hospital.spec.remote}
    if task.spec.publications():
        made.append(None if started else jobs.evaluation_job(task, snapshot))
        wanted.add(jobs.evaluation_name(task))
    unwanted = [job for job in existing if job["metadata"]["name"] not in wanted]

    if task.spec.suspend:
        findings = {"Progressing": pending("Suspended", "spec.suspend is true")}
    elif snapshot.is_suspended(task.spec.consortium):
        findings = {"Progressing": suspended(task.spec.consortium)}
    else:
        findings = _findings(task, hospitals, progress, started, snapshot)
    return Plan(findings, list(filter(None, made)), unwanted, fields)


def _progress(task: TrainingTask, snapshot: Snapshot) -> TaskProgress | None:
    """What the coordinator says, unless that is about a spec that has since been edited."""
    progress = snapshot.progress.get(task.metadata.uid)
    return progress if progress and (progress.started_at or progress.spec == task.spec.fixed().digest()) else None


def _is_lost(status: TaskStatus, progress: TaskProgress) -> bool:
    unread = progress.reason in ("CoordinatorError", "RecordsUnreachable")
    return status.started_at not in (None, progress.started_at) and not unread


def _figures(progress: TaskProgress) -> dict[str, object]:
    if not progress.started_at:
        return {}
    figures = progress.test or progress.validation
    return TaskStatus(
        round=progress.round,
        accuracy=round(figures.accuracy, 4) if figures else None,
        macro_f1=round(figures.macro_f1, 4) if figures else None,
        recall={name: round(value, 4) for name, value in figures.recall.items()} if figures else None,
        epsilon=None if progress.epsilon is None else float(f"{progress.epsilon:.4g}"),
        checkpoint=progress.checkpoint,
        started_at=progress.started_at,
        result_of=progress.result_of,
    ).model_dump(mode="json", exclude_none=True, exclude={"conditions"})


def _findings(
    task: TrainingTask,
    hospitals: list[HospitalClient],
    progress: TaskProgress | None,
    started: bool,
    snapshot: Snapshot,
) -> dict[str, Finding]:
    causes = {each.name: cause for each in hospitals if (cause := _member_cause(task, each, snapshot))}
    obstacle = worst(*causes.values())
    if obstacle:
        alike = (f"{name}: {cause.message}" for name, cause in causes.items() if cause.warning == obstacle.warning)
        obstacle = replace(obstacle, message=listing(alike, "; ", most=4))
    declined = problem("Declined", progress.declined) if progress and progress.declined else None
    silent = problem("Silent", f"rounds go on without {progress.silent}") if progress and progress.silent else None
    nobody = (
        None
        if hospitals
        else problem(
            "TooFewHospitals",
            f"no hospital of {task.spec.consortium} offers the dataset {task.spec.dataset} and matches",
        )
    )
    warned = Finding("True", "TooFewPatients", progress.warnings, True) if progress and progress.warnings else None
    members = worst(nobody, obstacle, declined, silent) or warned or good("Ready", "every hospital is running")

    reported = _reported(task, progress)
    hub = coordinator_cause(snapshot, task.spec.consortium)
    if reported and reported.holds == "True":
        progressing = hub or reported
    else:
        evaluation = None if started else _evaluation_cause(task, snapshot)
        consortium = snapshot.resources.consortia.get(task.spec.consortium)
        records = records_cause(snapshot, consortium) if consortium else None
        progressing = (
            worst(records, hub, evaluation, nobody, obstacle, reported)
            or as_before(task, "Progressing")
            or pending("Starting", "the task is starting")
        )
    return {"Progressing": progressing, "HospitalsReady": members}


def _reported(task: TrainingTask, progress: TaskProgress | None) -> Finding | None:
    if not progress or progress.phase == "Suspended":
        return None
    if _is_lost(task.status or TaskStatus(), progress):
        return problem("RecordsLost", "the ledger no longer holds this task: restore its volume, or make a new task")
    if progress.spec != task.spec.fixed().digest():
        return Finding(
            "True", "EditTooLate", "the task started just before its spec was edited, and keeps the earlier spec", True
        )
    if progress.reason == "Training":
        return good(progress.reason, progress.message)
    return (problem if progress.stuck or progress.reason == "Declined" else pending)(progress.reason, progress.message)


def _member_cause(task: TrainingTask, hospital: HospitalClient, snapshot: Snapshot) -> Finding | None:
    zone = snapshot.resources.meczones.get(hospital.spec.zone)
    is_here = not hospital.spec.remote
    return worst(
        hospital_cause(snapshot, hospital, [task.dataset_at(hospital)] if is_here else []),
        edge_cause(snapshot, zone) if zone else None,
        workload_cause(snapshot, "Job", jobs.training_name(task, hospital)) if is_here else None,
    )


def _evaluation_cause(task: TrainingTask, snapshot: Snapshot) -> Finding | None:
    if not task.spec.publications():
        return None
    claims = (
        public_claim_cause(snapshot, claim) or data_claim_cause(snapshot, claim)
        for claim in jobs.evaluation_claims(task).values()
    )
    return worst(*claims, workload_cause(snapshot, "Job", jobs.evaluation_name(task)))
