"""Reports: one run of the gate each."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.access import Actor
from onnxgate.domain.errors import NotFound
from onnxgate.domain.requests import PageRequest
from onnxgate.domain.verdicts import CheckResult, blocking, changes_since, verdict_of
from onnxgate.domain.views import Page, ReportView
from onnxgate.registry import events, jobs
from onnxgate.registry.context import Registry
from onnxgate.registry.lookup import aliases_of, find_model, find_version, newest_first
from onnxgate.registry.publishing import retry_awaited
from onnxgate.registry.standing import present_of
from onnxgate.store.tables import Job, Model, Report, Version


def get_report(registry: Registry, actor: Actor, name: str, ref: int | str) -> ReportView:
    if reports := list_reports(registry, actor, name, ref, PageRequest(limit=1)).items:
        return reports[0]
    raise NotFound("report_not_found", f"Version {ref} of `{name}` has no report yet.")


def list_reports(
    registry: Registry, actor: Actor, name: str, ref: int | str, page: PageRequest
) -> Page[ReportView]:
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_version(session, model, ref)
        query = select(Report).where(Report.model_id == model.id, Report.version == version.number)
        reports, cursor = newest_first(session, query, Report.id, page)
        return Page(items=report_views(session, model, version, reports), next_cursor=cursor)


def report_views(
    session: Session, model: Model, version: Version, reports: Sequence[Report]
) -> list[ReportView]:
    present = present_of(model, aliases_of(session, model))
    return [
        ReportView(
            **dict(report.basis),
            id=report.id,
            model=model.name,
            version=report.version,
            digest=report.digest,
            verdict=report.verdict,
            stale=any(changes_since(report.basis, present, version.number, version.metrics)),
            checks=report.checks,
            runtime=report.runtime,
            created_at=report.created_at,
        )
        for report in reports
    ]


def complete(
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
        jobs.conclude(session, model, job)
    retry_awaited(session, model, report.version)
