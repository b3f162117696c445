"""Which versions the check `probes` compares a version with."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from onnxgate.domain.probes import meant_to_change
from onnxgate.domain.steps import Effect
from onnxgate.registry.catalog.graphs import current_goldens, find_graph
from onnxgate.registry.catalog.lookup import ancestry
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.store.tables.catalog import GoldenSet, Model, Version
from onnxgate.store.tables.publishing import AliasMove


@dataclass(frozen=True)
class Control:
    number: int
    same_values: bool
    """Whether the version should give the control's values, and not only run where it runs."""


def controls_of(session: Session, model: Model, version: Version) -> list[Control]:
    """The controls of a version and of its edits, the main one first. None is a copy of it.

    `version` is one graph, and is compared with the graph of that name in other versions.
    """
    graph = version.graph_name
    lineage = _lineage(session, version)
    source = _source(lineage)
    recorded = _recorded_from(session, model, graph)
    judged = _judged_by_quality(session, model, graph)

    def is_copy(other: Version) -> bool:
        return other.root == version.root and _source(_lineage(session, other)) == source

    def control(other: Version) -> Control:
        shared = {each.number for each in _lineage(session, other)}
        since = takewhile(lambda each: each.number not in shared, lineage)
        ops = (step["op"] for each in since for step in each.steps)
        return Control(other.number, same_values=not meant_to_change(ops))

    published = (other for other in _published(session, model, graph) if not is_copy(other))
    if recorded is None or (judged and all(judged)):
        return [control(last)] if (last := next(published, None)) else []
    controls = [] if is_copy(recorded) else [control(recorded)]
    if recorded.root == version.root:
        # New goldens accept new values. They do not excuse a crash that callers would meet.
        published = (other for other in published if other.root != version.root)
    elif not any(judged):
        return controls
    if (last := next(published, None)) and last.number != recorded.number:
        controls.append(Control(last.number, same_values=False))
    return controls


def versions_used_as_controls(session: Session, model: Model) -> set[int]:
    """The versions that the next upload can be compared with."""
    graphs = session.scalars(select(GoldenSet.graph).where(GoldenSet.model_id == model.id)).unique()
    found = [
        version
        for graph in graphs.all()
        for version in (
            _recorded_from(session, model, graph),
            next(_published(session, model, graph), None),
        )
    ]
    return {version.number for version in found if version}


def _recorded_from(session: Session, model: Model, graph: str) -> Version | None:
    """The earliest version that expected outputs were recorded from, unless it is deleted."""
    if (goldens := current_goldens(session, model, graph)) is None:
        return None
    kept = select(Version).where(Version.model_id == model.id, Version.deleted_at.is_(None))
    recorded = kept.where(Version.number.in_(goldens.summary.recorded_from))
    version = session.scalar(recorded.order_by(Version.number).limit(1))
    return version.graph(graph) if version else None


def _judged_by_quality(session: Session, model: Model, graph: str) -> list[bool]:
    """For each output of the goldens, whether the policy lets a new version give other values."""
    if (goldens := current_goldens(session, model, graph)) is None:
        return []
    policy = policy_of(session, model).for_graph(graph)
    rules = (policy.tolerance_for([name]) for name in goldens.summary.outputs)
    return [rule.judges_quality and not rule.holds_values for rule in rules]


def _published(session: Session, model: Model, graph: str) -> Iterator[Version]:
    """The versions that were ever served, the one that an alias moved to last coming first."""
    moves = select(AliasMove.version).where(
        AliasMove.model_id == model.id, AliasMove.kind != "unpublish"
    )
    newest_first = moves.group_by(AliasMove.version).order_by(func.max(AliasMove.id).desc())
    for number in session.scalars(newest_first).all():
        version = session.get_one(Version, (model.id, number))
        if not version.deleted_at and (found := version.graph(graph)):
            yield found


def _lineage(session: Session, version: Version) -> list[Version]:
    """The version, then its ancestors."""
    if version.parent is None:
        return [version]
    query = select(Version).where(ancestry(version)).order_by(Version.number.desc())
    return [find_graph(each, version.graph_name) for each in session.scalars(query)]


def _source(lineage: list[Version]) -> int:
    """The oldest ancestor whose outputs the version gives bit for bit."""
    return next(each.number for each in lineage if each.effect != Effect.EXACT or not each.parent)
