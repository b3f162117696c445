"""The status of versions. It is derived on every read, in a fixed number of queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.blocks import stopped_by
from onnxgate.domain.job_kinds import GATE_KINDS
from onnxgate.domain.jobs import ACTIVE_STATES
from onnxgate.domain.reports import ModelState, Status, Verdict, changes_since, status_of
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import aliases_by_model, baseline_aliases_by_model
from onnxgate.registry.catalog.warnings import version_warnings
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.jobs import Job

#: True of the jobs that make their version's status `checking`.
RUNNING_GATE = Job.state.in_(ACTIVE_STATES) & Job.kind.in_(GATE_KINDS)


@dataclass(frozen=True)
class VersionStatus:
    withdrawn: bool
    job_running: bool
    report_open: bool
    """Whether its newest report still waits for a check service."""
    verdict: Verdict | None
    changes: list[str]
    """What has changed since its newest report."""
    aliases: list[str]

    @property
    def status(self) -> Status:
        return status_of(
            withdrawn=self.withdrawn,
            checking=self.job_running or self.report_open,
            stale=bool(self.changes),
            verdict=self.verdict,
        )


def version_status(session: Session, model: Model, version: Version) -> VersionStatus:
    return version_statuses(session, [model], [version])[0]


def version_statuses(
    session: Session, models: Sequence[Model], versions: Sequence[Version]
) -> list[VersionStatus]:
    if not versions:
        return []
    aliases = aliases_by_model(session, models)
    baselines = baseline_aliases_by_model(session, models)
    states = {model.id: model_state(model, baselines[model.id]) for model in models}
    newest = select(Report.id, Report.basis, Report.verdict).where(
        Report.id.in_([version.report_id for version in versions if version.report_id])
    )
    reports = {report.id: report for report in session.execute(newest)}
    key = (Job.model_id, Job.version)
    running = select(*key).where(
        RUNNING_GATE,
        tuple_(*key).in_([(version.model_id, version.number) for version in versions]),
    )
    being_checked = {tuple(row) for row in session.execute(running)}

    def status_for(version: Version) -> VersionStatus:
        report, state = reports.get(version.report_id), states[version.model_id]
        changes = report and changes_since(
            report.basis, state, version.number, version.metrics, version.reference_digests
        )
        return VersionStatus(
            withdrawn=version.withdrawal_reason is not None,
            job_running=(version.model_id, version.number) in being_checked,
            report_open=report is not None and report.verdict is None,
            verdict=report.verdict if report else None,
            changes=list(changes or ()),
            aliases=sorted(
                a for a, at in aliases[version.model_id].items() if at == version.number
            ),
        )

    return [status_for(version) for version in versions]


def model_state(model: Model, aliases: Mapping[str, int]) -> ModelState:
    return ModelState(
        golden_revision=model.golden_revision,
        policy_revision=model.policy_revision,
        aliases=dict(aliases),
    )


def version_view(session: Session, model: Model, version: Version) -> VersionView:
    return version_views(session, model, [version])[0]


def version_views(session: Session, model: Model, versions: Sequence[Version]) -> list[VersionView]:
    blockers = find_blockers(session, model.id)
    warnings = version_warnings(session, model, versions, blockers)
    return [
        VersionView(
            **dict(version.signature),
            model=model.name,
            version=version.number,
            status=status_for.status,
            digest=version.digest,
            parent=version.parent,
            steps=version.steps,
            notes=version.notes,
            files=version.files,
            companions=version.companions,
            graphs=[part.view() for part in version.parts],
            aliases=status_for.aliases,
            summary=version.summary,
            author=version.author,
            description=version.description,
            tags=version.tags,
            metrics=version.metrics,
            withdrawal_reason=version.withdrawal_reason,
            blocked=stopped_by(blockers[version.number]),
            last_verdict=status_for.verdict,
            warnings=warnings[version.number],
            created_at=version.created_at,
        )
        for version, status_for in zip(
            versions, version_statuses(session, [model], versions), strict=True
        )
    ]
