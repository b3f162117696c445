"""Aliases, approvals and withdrawal."""

from onnxgate.client.connection import path, version_path
from onnxgate.client.models import ModelCalls, Ref
from onnxgate.domain.approvals import ApprovalView, Decision
from onnxgate.domain.errors import Problem
from onnxgate.domain.publishing import FIXED_BY_CHECKING, AliasMoveView
from onnxgate.domain.versions import VersionView


class PublishingCalls(ModelCalls):
    def resolve(self, model: str, alias: str) -> VersionView:
        return self._call(VersionView, "GET", path("models", model, "aliases", alias))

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
        """Move an alias, or raise a problem with every reason. A stale version is checked first."""
        number = ref if isinstance(ref, int) else self.version(model, ref).version
        order = {
            "version": number,
            "expected_version": expected_version,
            "allow_breaking": allow_breaking,
        }
        try:
            return self._call(
                VersionView, "PUT", path("models", model, "aliases", alias), json=order
            )
        except Problem as refusal:
            codes = {reason.code for reason in refusal.reasons}
            if not recheck or not codes & FIXED_BY_CHECKING or "alias_moved" in codes:
                raise
        # The check takes time, and must not end by undoing what someone did meanwhile.
        serving = self.model(model).aliases.get(alias, 0)
        self.check(model, number)
        return self.publish(
            model,
            number,
            alias,
            expected_version=serving if expected_version is None else expected_version,
            allow_breaking=allow_breaking,
            recheck=False,
        )

    def rollback(
        self, model: str, alias: str, *, expected_version: int | None = None
    ) -> VersionView:
        url = path("models", model, "aliases", alias, "rollback")
        return self._call(VersionView, "POST", url, json={"expected_version": expected_version})

    def alias_history(
        self, model: str, alias: str, *, limit: int | None = None
    ) -> list[AliasMoveView]:
        return self._list(AliasMoveView, path("models", model, "aliases", alias, "history"), limit)

    def approve(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        return self._decide(model, ref, "approve", comment)

    def reject(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        return self._decide(model, ref, "reject", comment)

    def lift_rejection(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        return self._decide(model, ref, "lift", comment)

    def approvals(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ApprovalView]:
        return self._list(ApprovalView, version_path(model, ref, "approvals"), limit)

    def withdraw(self, model: str, ref: Ref, reason: str, *, rollback: bool = False) -> VersionView:
        order = {"reason": reason, "rollback": rollback}
        return self._call(VersionView, "POST", version_path(model, ref, "withdraw"), json=order)

    def _decide(self, model: str, ref: Ref, decision: Decision, comment: str) -> ApprovalView:
        order = {"decision": decision, "comment": comment}
        return self._call(ApprovalView, "POST", version_path(model, ref, "approvals"), json=order)
