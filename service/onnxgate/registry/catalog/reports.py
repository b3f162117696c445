"""Read reports. Each is the result of one run of the gate."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.baselines import missed_baselines
from onnxgate.domain.errors import NotFound
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.reports import ReportView, changes_since
from onnxgate.registry.catalog.lookup import baseline_aliases, find_model, find_version
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.status import model_state
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.store.tables.catalog import Model, Report, Version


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
        # An open report that is not the newest was replaced, or its check was cancelled.
        query = query.where(Report.verdict.is_not(None) | (Report.id == version.report_id))
        reports, cursor = newest_first(session, query, Report.id, page)
        return Page(items=report_views(session, model, version, reports), next_cursor=cursor)


def baselines_missed_by(
    session: Session, model: Model, version: Version, target: str | None
) -> list[str]:
    """What a publication at `target` must compare with, and the version's report does not."""
    basis = session.scalar(select(Report.basis).where(Report.id == version.report_id))
    if not (basis and basis.baselines):
        return []
    policy, aliases = policy_of(session, model), baseline_aliases(session, model)
    return list(missed_baselines(policy, basis.baselines, aliases, version.number, target))


def report_views(
    session: Session, model: Model, version: Version, reports: Sequence[Report]
) -> list[ReportView]:
    state = model_state(model, baseline_aliases(session, model))
    return [
        ReportView(
            **dict(report.basis),
            id=report.id,
            model=model.name,
            version=report.version,
            digest=report.digest,
            verdict=report.verdict,
            stale=any(
                changes_since(
                    report.basis, state, version.number, version.metrics, version.reference_digests
                )
            ),
            checks=report.checks,
            runtime=report.runtime,
            created_at=report.created_at,
        )
        for report in reports
    ]
