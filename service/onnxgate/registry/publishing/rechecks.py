"""Refuse a new check that would do something other than its caller expects."""

from sqlalchemy.orm import Session

from onnxgate.domain.errors import Conflict, quoted
from onnxgate.domain.jobs import RecheckRequest
from onnxgate.domain.publishing import left_after_check
from onnxgate.registry.catalog.approvers import counted_approvers
from onnxgate.registry.publishing.alias_update import AliasUpdate
from onnxgate.registry.publishing.aliases import unexpected_version
from onnxgate.registry.publishing.publications import publication_refused
from onnxgate.store.tables.catalog import Model, Version


def require_expected(
    session: Session, model: Model, version: Version, request: RecheckRequest
) -> None:
    if (alias := request.publish) and request.expected_version is not None:
        update = AliasUpdate(session, model, version, alias, request.allow_breaking)
        reasons = unexpected_version(alias, update.alias, request.expected_version)
        reasons += left_after_check(update.obstacles_to_request())
        if reasons:
            raise publication_refused(model, version.number, alias, reasons)
    if request.expected_approvals is not None and not request.dry_run:
        approvers = counted_approvers(session, model, version)
        if len(approvers) > request.expected_approvals:
            raise Conflict(
                "approvals_would_lapse",
                f"Version {version.number} is approved by {quoted(sorted(approvers))}. An approval "
                "counts only for its report, so it lapses with a new check.",
            )
