"""End jobs: finish, abort or cancel them, and complete the reports that they wait for."""

from collections.abc import Sequence

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.custom_checks import hook_error
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.jobs import ACTIVE_STATES, JobState, JobView
from onnxgate.domain.reports import CheckResult, blocking, verdict_of
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import uploads
from onnxgate.registry.jobs.queries import find_job, job_view
from onnxgate.registry.publishing.publication_requests import (
    cancel_request,
    publish_for_job,
    retry_pending_publications,
)
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.jobs import Job, Upload
from onnxgate.store.tables.webhooks import Inquiry


def cancel_job(registry: Registry, actor: Actor, key: str) -> JobView:
    with registry.write() as session:
        job, name = find_job(session, actor, key)
        actor.require("writer", name)
        model = lock_model_by_id(session, job.model_id)
        session.refresh(job, with_for_update=True)
        if job.state in ACTIVE_STATES:
            abort_job(registry, session, model, job, "cancelled", None, actor.name)
            _abandon_open_reports(session, model, job, actor.name)
        elif job.state != "cancelled" and not cancel_request(session, model, job, actor.name):
            raise Conflict("job_ended", f"The job has already ended: it is {job.state}.")
        return job_view(job, name)


def finish_job(session: Session, model: Model, job: Job) -> None:
    """End a job whose work is done, unless its report still waits for check services."""
    report = session.get(Report, job.report_id) if job.report_id else None
    job.lease_until = None
    if report and report.verdict is None:
        job.progress = "Waiting for check services"
        return
    job.verdict = report.verdict if report else job.verdict
    _end(job, "done")
    publish_for_job(session, model, job)


def abort_job(
    registry: Registry,
    session: Session,
    model: Model,
    job: Job,
    state: JobState,
    error: Reason | None,
    actor: str,
) -> None:
    """End a job that failed or was cancelled. Nothing is published."""
    _end(job, state)
    job.error = error
    if job.publish_alias:
        job.publication_state = "refused"
        job.publication_reasons = [error or Reason("cancelled", f"{actor} cancelled the job.")]
    uploads.discard(registry, session, Upload.job_id == job.key)
    details = {"code": error.code, "detail": error.detail} if error else {}
    events.record(session, f"job.{state}", actor, model, job.version, job=job.key, **details)


def _abandon_open_reports(session: Session, model: Model, job: Job, actor: str) -> None:
    """Stop asking check services for a cancelled job. Each version gets its earlier report back."""
    awaited = exists().where(Job.report_id == Report.id, Job.state.in_(ACTIVE_STATES))
    its_own = (Report.job_id == job.key) | (Report.id == job.report_id)
    query = select(Report).where(its_own, Report.verdict.is_(None), ~awaited)
    for report in session.scalars(query).all():
        inquiries = session.scalars(select(Inquiry).filter_by(report_id=report.id)).all()
        answers = [inquiry.result for inquiry in inquiries if inquiry.result]
        for inquiry in inquiries:
            cancelled = hook_error(inquiry.hook, f"{actor} cancelled the check.")
            inquiry.result, inquiry.deadline = inquiry.result or cancelled, None
        if blocking(answers):  # cancelling must not hide an answer that has arrived
            complete_report(
                session, model, report, [each.result for each in inquiries if each.result]
            )
            continue
        version = session.get_one(Version, (model.id, report.version))
        unanswered = exists().where(Inquiry.report_id == Report.id, Inquiry.result.is_(None))
        others = select(func.max(Report.id)).filter_by(model_id=model.id, version=version.number)
        version.report_id = session.scalar(others.where(Report.verdict.is_not(None) | unanswered))
        retry_pending_publications(session, model, version.number)


def _end(job: Job, state: JobState) -> None:
    job.state, job.finished_at, job.lease_until, job.progress = state, now(), None, None


def complete_report(
    session: Session, model: Model, report: Report, more: Sequence[CheckResult] = ()
) -> None:
    """Give an open report its last checks and its verdict, and end the jobs that waited for it.

    The caller holds the model's lock.
    """
    assert report.verdict is None, "a finished report never changes"
    report.checks = [*report.checks, *more]
    report.verdict = verdict_of(report.checks)
    events.record(
        session,
        f"report.{report.verdict}",
        session.scalars(select(Job.author).where(Job.key == report.job_id)).one(),
        model,
        report.version,
        report=report.id,
        blocking=[check.name for check in blocking(report.checks)],
    )
    waiting = select(Job).where(
        Job.state == "running", Job.lease_until.is_(None), Job.report_id == report.id
    )
    for job in session.scalars(waiting.order_by(Job.id)).all():
        finish_job(session, model, job)
    retry_pending_publications(session, model, report.version)
