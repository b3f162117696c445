"""Find the withdrawals and rejections that block each version."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from sqlalchemy import ColumnElement, Select, exists, select
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.blocks import Block, Blocked, blocked_versions
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.domain.provenance import Relative
from onnxgate.store.tables.catalog import Version
from onnxgate.store.tables.publishing import AliasMove, Approval

#: By version. One that nothing blocks has an empty list.
Blockers = defaultdict[int, list[Blocked]]

_LATER = aliased(Approval)
#: A rejection is lifted by any approver's `lift`, or by its own author's approval.
_REJECTION_STANDS = (Approval.decision == "reject") & ~exists().where(
    _LATER.model_id == Approval.model_id,
    _LATER.version == Approval.version,
    _LATER.id > Approval.id,
    (_LATER.decision == "lift")
    | ((_LATER.decision == "approve") & (_LATER.actor == Approval.actor)),
)


def find_blockers(session: Session, model_id: int) -> Blockers:
    return blockers_by_model(session, [model_id]).get(model_id, defaultdict(list))


def blockers_if_withdrawn(session: Session, version: Version) -> Blockers:
    blocks = [block for _, block in _blocks(session, [version.model_id])]
    withdrawal = Block("withdrawn", version.number, "")
    return _blockers(session, version.model_id, [*blocks, withdrawal])


def blockers_by_model(session: Session, model_ids: list[int] | Select[int]) -> dict[int, Blockers]:
    """Only the models that have a withdrawal or a rejection."""
    blocks = defaultdict(list)
    for model_id, block in _blocks(session, model_ids):
        blocks[model_id].append(block)
    return {model_id: _blockers(session, model_id, its) for model_id, its in blocks.items()}


def relatives_of(session: Session, model_id: int, numbers: Collection[int]) -> list[Relative]:
    """The lineages of these versions, and all lineages that share bytes with them."""
    of_model = Version.model_id == model_id
    starts = select(Version.root).where(of_model, Version.number.in_(numbers))
    roots: set[int] = set(session.scalars(starts))
    extending = select(Version.graphs_digest, Version.extends).where(of_model, Version.extends > "")
    linked = [{own, *(more or "").split()} for own, more in session.execute(extending.distinct())]
    while True:
        digests = select(Version.graphs_digest).where(of_model, Version.root.in_(roots))
        shares: ColumnElement[bool] = Version.graphs_digest.in_(digests)
        if linked:
            known = set(session.scalars(digests))
            shares |= Version.graphs_digest.in_(
                {d for each in linked if each & known for d in each}
            )
        sharing = select(Version.root).where(of_model, shares)
        if (found := set(session.scalars(sharing.distinct()))) == roots:
            break
        roots = found
    lineage = (Version.number, Version.parent, Version.root)
    contents = (Version.digest, Version.graphs_digest, Version.extends)
    query = select(*lineage, *contents, Version.steps, Version.parts)
    return [
        Relative(
            number=row.number,
            parent=row.parent,
            root=row.root,
            digest=row.digest,
            graphs_digest=row.graphs_digest,
            steps={part.name: part.steps for part in row.parts} or {LONE_GRAPH: row.steps},
            extends=(row.extends or "").split(),
        )
        for row in session.execute(query.where(of_model, Version.root.in_(roots)))
    ]


def _blocks(session: Session, model_ids: list[int] | Select[int]) -> Iterator[tuple[int, Block]]:
    withdrawn = select(Version.model_id, Version.number, Version.withdrawal_reason).where(
        Version.model_id.in_(model_ids), Version.withdrawal_reason.is_not(None)
    )
    for model_id, number, reason in sorted(session.execute(withdrawn)):
        yield model_id, Block("withdrawn", number, reason or "")
    rejections = select(Approval).where(Approval.model_id.in_(model_ids), _REJECTION_STANDS)
    for each in session.scalars(rejections.order_by(Approval.id)):
        yield each.model_id, Block("rejected", each.version, each.comment, each.actor)


def _blockers(session: Session, model_id: int, blocks: list[Block]) -> Blockers:
    relatives = relatives_of(session, model_id, {block.version for block in blocks})
    query = select(AliasMove.version, AliasMove.overrides).filter_by(model_id=model_id)
    overrides: dict[int, set[tuple[str, int]]] = defaultdict(set)
    for number, keys in session.execute(query):
        overrides[number].update(keys or ())
    blockers: Blockers = defaultdict(list)
    for blocked in blocked_versions(blocks, relatives):
        served = blocked.number in overrides
        overridden = served and blocked.block.key in overrides[blocked.number]
        blockers[blocked.number].append(replace(blocked, overridden=overridden, was_served=served))
    return blockers
