"""One proposed publication: what stands in its way, and the move itself."""

from functools import cached_property

from sqlalchemy.orm import Session

from onnxgate.domain.aliases import name_faults
from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Blocked, worth_telling
from onnxgate.domain.errors import Reason
from onnxgate.domain.publishing import AliasState, VersionState, obstacles
from onnxgate.registry.catalog.approvers import counted_approvers
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.interfaces import breaking_changes_between
from onnxgate.registry.catalog.lookup import aliases_of
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.reports import baselines_missed_by
from onnxgate.registry.catalog.status import version_status
from onnxgate.registry.publishing.aliases import (
    has_served,
    move_alias,
    served_version,
    was_rolled_back_from,
)
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.publishing import Alias, AliasMove


class AliasUpdate:
    def __init__(
        self, session: Session, model: Model, version: Version, name: str, allow_breaking: bool
    ) -> None:
        self._session = session
        self._model = model
        self._version = version
        self.name = name
        self._allow_breaking = allow_breaking
        self.alias = session.get(Alias, (model.id, name))

    def obstacles(self, publisher: Actor | None) -> list[Reason]:
        """`publisher` is the person who publishes directly, or None for a job."""
        if self._version.deleted_at:
            return [Reason("deleted", f"Version {self._version.number} was deleted.")]
        version, alias = self._version_state(publisher), self._alias_state()
        return list(obstacles(version, alias, allow_breaking=self._allow_breaking))

    def obstacles_to_request(self) -> list[Reason]:
        """What would stop a job that was asked now to make this publication."""
        last_move = self.alias.move_id if self.alias else None
        return self.conflicts_since(last_move) + self.obstacles(None)

    def conflicts_since(self, asked_after: int | None) -> list[Reason]:
        """Why a publication that was asked for earlier would now undo someone's decision."""
        alias, number = self.alias, self._version.number
        if alias is None or served_version(alias) == number:
            return []
        advice = "Publish it directly if that is still wanted."
        if alias.move_id != asked_after:
            how = "was unpublished" if alias.unpublished_at else f"moved to version {alias.version}"
            return [
                Reason("alias_moved", f"`{alias.name}` {how} after this was asked for. {advice}")
            ]
        if was_rolled_back_from(self._session, alias.name, self._version):
            left = f"`{alias.name}` was rolled back from version {number}."
            return [Reason("rolled_back", f"{left} {advice}")]
        return []

    def move(self, actor: str) -> None:
        """Call it only if there are no obstacles."""
        if served_version(self.alias) == self._version.number:
            return
        move = AliasMove(
            alias=self.name,
            kind="publish",
            version=self._version.number,
            fallback_id=self.alias.move_id if self.alias else None,
            report_id=self._version.report_id,
            breaking_changes=self.breaking_changes,
            warnings=[blocked.as_warning() for blocked in worth_telling(self.blocks)],
            overrides=[blocked.block.key for blocked in self.blocks] or None,
            actor=actor,
        )
        move_alias(self._session, self._model, move)

    def _version_state(self, publisher: Actor | None) -> VersionState:
        session, model, version = self._session, self._model, self._version
        status = version_status(session, model, version)
        report = session.get(Report, version.report_id) if version.report_id else None
        direct = publisher is not None
        approver = publisher is not None and publisher.has_role("approver")
        return VersionState(
            number=version.number,
            # Beside a job, an identical push may run. It changes nothing until it has a report.
            checking=status.report_open or (status.job_running and direct),
            verdict=status.verdict,
            checks=report.checks if report else [],
            changes=status.changes,
            blocks=[b for b in self.blocks if not b.yields_to(direct=direct, approver=approver)],
            approvals=len(self.approvers),
            missed_baselines=baselines_missed_by(session, model, version, self.name),
        )

    def _alias_state(self) -> AliasState:
        session, name, version = self._session, self.name, self._version
        policy = policy_of(session, self._model)
        known = policy.named_aliases | aliases_of(session, self._model).keys()
        earlier = rule.after if (rule := (policy.aliases or {}).get(name)) else None
        promoted = earlier is None or (
            has_served(session, earlier, version)
            and not was_rolled_back_from(session, earlier, version)
        )
        return AliasState(
            alias=name,
            name_faults=list(name_faults(name, policy.aliases, known)),
            skipped_alias=None if promoted else earlier,
            last_version=self.alias.version if self.alias else None,
            breaking_changes=self.breaking_changes,
            approvals_needed=self.approvals_needed,
        )

    @cached_property
    def approvers(self) -> set[str]:
        return counted_approvers(self._session, self._model, self._version)

    @cached_property
    def approvals_needed(self) -> int:
        return policy_of(self._session, self._model).approvals.get(self.name, 0)

    @cached_property
    def blocks(self) -> list[Blocked]:
        return find_blockers(self._session, self._model.id)[self._version.number]

    @cached_property
    def breaking_changes(self) -> list[str]:
        """Against the alias's last version, even if that has been unpublished."""
        if self.alias is None:
            return []
        last = self._session.get_one(Version, (self._model.id, self.alias.version))
        return breaking_changes_between(self._session, self._model, last, self._version)
