"""Publish a version: check every obstacle and move the alias, in one transaction."""

from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import alias_name
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.job_kinds import JOB_KINDS
from onnxgate.domain.lineage import swapped_names
from onnxgate.domain.publishing import (
    APPROVAL_REQUIRED,
    FIXED_BY_CHECKING,
    AliasState,
    PublicationState,
    PublishRequest,
    VersionState,
    awaits_only_approval,
    obstacles,
)
from onnxgate.domain.signature import breaking_changes
from onnxgate.domain.versions import VersionView
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import find_version, lock_model
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.status import version_status, version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import (
    move_alias,
    unexpected_version,
    was_rolled_back_from,
)
from onnxgate.registry.publishing.blockers import (
    blocking_rejections,
    blocking_withdrawals,
    count_approvals,
)
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias, AliasMove


def publish(
    registry: Registry, actor: Actor, name: str, alias: str, request: PublishRequest
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, request.version)
        update = _AliasUpdate(session, model, version, alias_name(alias), request.allow_breaking)
        reasons = unexpected_version(alias, update.alias, request.expected_version)
        reasons += update.obstacles(ignore_running_jobs=False)
        if reasons:
            raise Conflict(
                "publication_refused",
                f"Version {version.number} of `{name}` cannot be published at `{alias}`. "
                + " ".join(reason.detail for reason in reasons),
                reasons,
            )
        update.move(actor.name)
        retry_pending_publications(session, model)
        return version_view(session, model, version)


def publish_for_job(session: Session, model: Model, job: Job) -> None:
    """Make the publication that a job asked for, if it still can be made."""
    if job.publish_alias is None or job.version is None:
        return
    version = session.get_one(Version, (model.id, job.version))
    update = _AliasUpdate(session, model, version, job.publish_alias, job.allow_breaking)
    # An identical push may be running too. It changes nothing until it records a report.
    reasons = update.conflicts_since(job.publish_after) + update.obstacles(ignore_running_jobs=True)
    if JOB_KINDS[job.kind].stores_upload and job.source_version != job.version:
        upload = session.get_one(Version, (model.id, job.source_version))
        reasons += [
            Reason("withdrawn", f"The upload is version {number}, which was withdrawn: {reason}")
            for number, reason in blocking_withdrawals(session, upload)
        ]
    state: PublicationState = "published"
    if reasons:
        state = "awaiting_approval" if awaits_only_approval(reasons) else "refused"
    if job.publication_state == "awaiting_approval" and _only_needs_a_check(reasons):
        state = "awaiting_approval"
    if reasons and state != job.publication_state:
        details = {"alias": job.publish_alias, "reasons": [asdict(reason) for reason in reasons]}
        events.record(session, f"publication.{state}", job.author, model, job.version, **details)
    job.publication_state, job.publication_reasons = state, reasons
    if not reasons:
        update.move(job.author)
        retry_pending_publications(session, model)


def retry_pending_publications(session: Session, model: Model, version: int | None = None) -> None:
    """Look again at publications that await approval, after a change that may affect them."""
    query = select(Job).where(
        Job.model_id == model.id, Job.publication_state == "awaiting_approval"
    )
    if version is not None:
        query = query.where(Job.version == version)
    for job in session.scalars(query.order_by(Job.id)).all():
        if job.publication_state == "awaiting_approval":  # an earlier one may have settled it
            publish_for_job(session, model, job)


def _only_needs_a_check(reasons: list[Reason]) -> bool:
    """A request that awaits approval survives a stale report, and continues with the next one."""
    temporary = {APPROVAL_REQUIRED, "checking", *FIXED_BY_CHECKING}
    return bool(reasons) and all(reason.code in temporary for reason in reasons)


class _AliasUpdate:
    def __init__(
        self, session: Session, model: Model, version: Version, name: str, allow_breaking: bool
    ) -> None:
        self._session = session
        self._model = model
        self._version = version
        self._name = name
        self._allow_breaking = allow_breaking
        self.alias = session.get(Alias, (model.id, name))
        self._served = session.get(Version, (model.id, self.alias.version)) if self.alias else None

    def obstacles(self, *, ignore_running_jobs: bool) -> list[Reason]:
        session, model, version = self._session, self._model, self._version
        if version.deleted_at:
            return [Reason("deleted", f"Version {version.number} was deleted.")]
        status = version_status(session, model, version)
        report = session.get(Report, version.report_id) if version.report_id else None
        state = VersionState(
            number=version.number,
            checking=status.report_open or (status.job_running and not ignore_running_jobs),
            verdict=status.verdict,
            checks=report.checks if report else [],
            changes=status.changes,
            withdrawals=blocking_withdrawals(session, version),
            rejections=blocking_rejections(session, version),
            approvals=count_approvals(session, version),
        )
        alias = AliasState(
            alias=self._name,
            serving=self._served.number if self._served else None,
            breaking_changes=self._breaking_changes(),
            approvals_needed=policy_of(session, model).approvals.get(self._name, 0),
        )
        return list(obstacles(state, alias, allow_breaking=self._allow_breaking))

    def conflicts_since(self, asked_after: int | None) -> list[Reason]:
        """Why a publication that was asked for earlier would now undo someone's decision."""
        alias, number = self.alias, self._version.number
        if alias is None or alias.version == number:
            return []
        advice = "Publish it directly if that is still wanted."
        if alias.move_id != asked_after:
            moved = f"`{alias.name}` moved to version {alias.version} after this was asked for."
            return [Reason("alias_moved", f"{moved} {advice}")]
        if was_rolled_back_from(self._session, alias.name, self._version):
            left = f"`{alias.name}` was rolled back from version {number}."
            return [Reason("rolled_back", f"{left} {advice}")]
        return []

    def _breaking_changes(self) -> list[str]:
        if (served := self._served) is None:
            return []
        interface = served.signature
        if served.summary.ir_version < 4:  # all weights had to be listed as inputs then
            interface = interface.model_copy(update={"optional_inputs": []})
        changes = list(breaking_changes(interface, self._version.signature))
        if served.root == self._version.root:
            changes += swapped_names(served.identities, self._version.identities)
        return changes

    def move(self, actor: str) -> None:
        if self._served is self._version:
            return
        move = AliasMove(
            alias=self._name,
            kind="publish",
            version=self._version.number,
            fallback_id=self.alias.move_id if self.alias else None,
            report_id=self._version.report_id,
            breaking_changes=self._breaking_changes(),
            actor=actor,
        )
        move_alias(self._session, self._model, move)
