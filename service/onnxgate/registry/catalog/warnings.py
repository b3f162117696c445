"""What speaks against serving a version, apart from its status.

A rule never moves an alias by itself. A version that is served against one stays, with a warning.
"""

from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.aliases import name_faults
from onnxgate.domain.blocks import worth_telling
from onnxgate.domain.errors import Reason, quoted
from onnxgate.domain.policy import Policy
from onnxgate.registry.catalog.approvers import approvers_of, authors_of
from onnxgate.registry.catalog.blockers import Blockers
from onnxgate.registry.catalog.lookup import SERVING, policy_document
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove


def version_warnings(
    session: Session, model: Model, versions: Sequence[Version], blockers: Blockers
) -> dict[int, list[Reason]]:
    by_number = {version.number: version for version in versions}
    warnings = {
        number: [blocked.as_warning() for blocked in worth_telling(blockers[number])]
        for number in by_number
    }
    if model.policy_revision is None:
        return warnings
    serving = select(AliasMove).join(Alias, Alias.move_id == AliasMove.id)
    serving = serving.where(Alias.model_id == model.id, Alias.version.in_(by_number), SERVING)
    if moves := session.scalars(serving.order_by(Alias.name)).all():
        policy = Policy.model_validate(policy_document(session, model, model.policy_revision))
        for move in moves:
            version = by_number[move.version]
            warnings[move.version] += _against_policy(session, model, policy, version, move)
    return warnings


def _against_policy(
    session: Session, model: Model, policy: Policy, version: Version, move: AliasMove
) -> Iterator[Reason]:
    yield from name_faults(move.alias, policy.aliases, policy.named_aliases)
    if (needed := policy.approvals.get(move.alias)) and (
        approvers := approvers_of(session, model.id, move.report_id)
    ):
        authors = authors_of(session, model, [version])[version.number]
        if approvers & authors and len(approvers - authors) < needed:
            yield Reason(
                "self_approval",
                f"`{move.alias}` serves version {version.number} on an approval by one of its "
                f"authors: {quoted(sorted(approvers & authors))}.",
            )
