"""What the pages show of jobs and pools, beyond a job's own row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from onnxgate.domain.auth import Actor
from onnxgate.domain.job_kinds import JOB_KINDS, EditSpec, UploadSpec
from onnxgate.domain.jobs import ACTIVE_STATES, JobView
from onnxgate.domain.pools import WorkerView
from onnxgate.domain.reports import DRY_RUN_REPORT, CheckResult, DryRunReport, blocking
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.queries import find_job
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.registry.publishing.publication_requests import open_requests
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.events import Event
from onnxgate.store.tables.jobs import Job


@dataclass(frozen=True)
class JobDetails:
    steps: list[str]
    """The edit steps that it was asked for, in words."""
    publish_alias: str | None
    has_open_request: bool
    blocking_checks: list[CheckResult]
    """Of its own report, which need not be its version's newest."""
    version: VersionView | None
    """Its version as it is now, unless that was deleted."""


@dataclass(frozen=True)
class PoolLoad:
    name: str
    workers: list[WorkerView]
    running: int
    queued: int


def job_details(registry: Registry, actor: Actor, key: str) -> JobDetails:
    with registry.read() as session:
        job, _ = find_job(session, actor, key)
        model = session.get_one(Model, job.model_id)
        spec = JOB_KINDS[job.kind].spec.model_validate(job.spec)
        steps = spec.steps if isinstance(spec, EditSpec | UploadSpec) else []
        checks = session.get_one(Report, job.report_id).checks if job.report_id else []
        if dry_run := job.result.get(DRY_RUN_REPORT):
            checks = DryRunReport.model_validate(dry_run).checks
        version = session.get(Version, (model.id, job.version)) if job.version else None
        return JobDetails(
            steps=[step.in_words() for step in steps],
            publish_alias=job.publish_alias,
            has_open_request=job in open_requests(session, model),
            blocking_checks=blocking(checks),
            version=(
                version_view(session, model, version)
                if version and not version.deleted_at
                else None
            ),
        )


def cancellers(registry: Registry, jobs: Sequence[JobView]) -> dict[str, str]:
    """By job id, who cancelled each of these jobs that was cancelled."""
    if not (cancelled := [job for job in jobs if job.state == "cancelled"]):
        return {}
    key = Event.details["job"].as_string()
    query = select(key, Event.actor).where(
        Event.created_at >= min(job.created_at for job in cancelled),
        Event.kind == "job.cancelled",
        key.in_([job.id for job in cancelled]),
    )
    with registry.read() as session:
        return dict(session.execute(query).all())


def pool_loads(registry: Registry, actor: Actor) -> list[PoolLoad]:
    """Each pool that has a worker or an unfinished job. It counts the jobs that the actor sees."""
    actor.require("reader")
    query = select(Job.pool, Job.state, func.count()).join(Model)
    query = query.where(Job.state.in_(ACTIVE_STATES), in_scope(actor, Model.name))
    with registry.read() as session:
        workers = running_workers(session)
        rows = session.execute(query.group_by(Job.pool, Job.state))
        jobs = Counter({(pool, state): count for pool, state, count in rows})
    return [
        PoolLoad(
            name=pool,
            workers=[worker for worker in workers if worker.pool == pool],
            running=jobs[pool, "running"],
            queued=jobs[pool, "queued"],
        )
        for pool in sorted({worker.pool for worker in workers} | {pool for pool, _ in jobs})
    ]
