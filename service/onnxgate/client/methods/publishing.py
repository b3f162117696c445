"""The methods of `Client` for aliases, approvals and withdrawals."""

from onnxgate.client.connection import model_path, version_path
from onnxgate.client.methods.catalog import CatalogMethods
from onnxgate.client.methods.connection import Ref
from onnxgate.client.methods.jobs import JobsMethods
from onnxgate.domain.approvals import ApprovalView, Decision
from onnxgate.domain.errors import Problem
from onnxgate.domain.publishing import FIXED_BY_CHECKING, AliasMoveView
from onnxgate.domain.versions import VersionView, WithdrawnVersion


class PublishingMethods(JobsMethods, CatalogMethods):
    def publish(
        self,
        model: str,
        ref: Ref,
        alias: str,
        *,
        expected_version: int | None = None,
        allow_breaking: bool = False,
        recheck: bool = True,
    ) -> VersionView:
        """Point an alias at a version that passed the gate, and return that version.

        - `expected_version` refuses unless the alias serves that version now. 0 means that the
          alias must serve nothing.
        - `allow_breaking` publishes even if the alias's current callers would break.
        - `recheck` runs the gate first if the version's report is stale or missing.

        Raises `Problem` with every cause in its `reasons` if the alias cannot move.
        """
        number = ref if isinstance(ref, int) else self.version(model, ref).version

        def move_alias(expected: int | None) -> VersionView:
            path = model_path(model, "aliases", alias)
            body = {
                "version": number,
                "expected_version": expected,
                "allow_breaking": allow_breaking,
            }
            return self._connection.call(VersionView, "PUT", path, json=body)

        try:
            return move_alias(expected_version)
        except Problem as refusal:
            if not (recheck and _needs_recheck(refusal)):
                raise
            has_report = all(reason.code != "no_report" for reason in refusal.reasons)
        # The check takes time, and must not end by undoing what someone published meanwhile.
        serving = self.model(model).aliases.get(alias, 0)
        # Only a server that chooses a baseline by the alias knows `for_alias`.
        is_relative = has_report and self.report(model, number).baseline_alias
        self.check(model, number, for_alias=alias if is_relative else None)
        return move_alias(serving if expected_version is None else expected_version)

    def rollback(
        self, model: str, alias: str, *, expected_version: int | None = None
    ) -> VersionView:
        """Move an alias back to the version that it served before, and return that version.

        It needs no worker. It skips versions that are withdrawn, rejected or deleted, or were
        rolled back from. `expected_version` refuses unless the alias serves that version now,
        which makes the call safe to repeat. The result's `warnings` say if callers may break, or
        if the version has failed a check since.
        """
        path = model_path(model, "aliases", alias, "rollback")
        body = {"expected_version": expected_version}
        return self._connection.call(VersionView, "POST", path, json=body)

    def unpublish(
        self, model: str, alias: str, *, expected_version: int | None = None
    ) -> AliasMoveView:
        """Make an alias serve nothing. The result's `version` is the one that it served.

        Its history stays, and its next version is compared with its last. `expected_version`
        refuses unless the alias serves that version now.
        """
        path, params = model_path(model, "aliases", alias), {"expected_version": expected_version}
        return self._connection.call(AliasMoveView, "DELETE", path, params=params)

    def withdraw(
        self, model: str, ref: Ref, reason: str, *, rollback: bool = False, unpublish: bool = False
    ) -> WithdrawnVersion:
        """Take a version out of service permanently, with its copies and descendants.

        If an alias serves one of them, this raises `Problem`, unless `rollback` rolls that alias
        back or `unpublish` unpublishes it. With both, only an alias that has no version to return
        to is unpublished. The result is the version, with the `moves` that were made.
        """
        body = {"reason": reason, "rollback": rollback} | ({"unpublish": True} if unpublish else {})
        path = version_path(model, ref, "withdraw")
        return self._connection.call(WithdrawnVersion, "POST", path, json=body)

    def resolve(self, model: str, alias: str) -> VersionView:
        """Get the version that an alias serves."""
        return self._connection.call(VersionView, "GET", model_path(model, "aliases", alias))

    def alias_history(
        self, model: str, alias: str, *, limit: int | None = None
    ) -> list[AliasMoveView]:
        """List an alias's publications, rollbacks and unpublications, newest first."""
        path = model_path(model, "aliases", alias, "history")
        return self._connection.get_list(AliasMoveView, path, limit)

    def approve(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Approve a version's newest report. A publication that waited only for this goes ahead."""
        return self._decide(model, ref, "approve", comment)

    def reject(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Block publishing of a version and its descendants, until the rejection is lifted."""
        return self._decide(model, ref, "reject", comment)

    def lift_rejection(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Lift the rejections of a version."""
        return self._decide(model, ref, "lift", comment)

    def approvals(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ApprovalView]:
        """List a version's approvals, rejections and lifted rejections, newest first."""
        return self._connection.get_list(ApprovalView, version_path(model, ref, "approvals"), limit)

    def _decide(self, model: str, ref: Ref, decision: Decision, comment: str) -> ApprovalView:
        path = version_path(model, ref, "approvals")
        body = {"decision": decision, "comment": comment}
        return self._connection.call(ApprovalView, "POST", path, json=body)


def _needs_recheck(refusal: Problem) -> bool:
    codes = {reason.code for reason in refusal.reasons}
    return bool(codes & FIXED_BY_CHECKING) and "alias_moved" not in codes
