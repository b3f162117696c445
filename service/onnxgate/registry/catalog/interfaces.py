"""Read the interfaces of two stored versions, and apply the rule on what breaks callers."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.interface import GraphInterface, Interface, breaking_changes
from onnxgate.domain.lineage import LineageEntry
from onnxgate.registry.catalog.lookup import ancestry
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.store.tables.catalog import Model, Version


def breaking_changes_between(
    session: Session, model: Model, served: Version, candidate: Version
) -> list[str]:
    old, new = _interface(session, served), _interface(session, candidate)
    return list(breaking_changes(old, new, policy_of(session, model)))


def _interface(session: Session, version: Version) -> Interface:
    columns = select(Version.number, Version.parent, Version.identities, Version.parts)
    rows = session.execute(columns.where(ancestry(version)).order_by(Version.number.desc())).all()

    def lineage(name: str) -> list[LineageEntry]:
        return [
            LineageEntry(
                number=number,
                root=version.root,
                parent=parent,
                identities=next((part.identities for part in parts if part.name == name), own),
            )
            for number, parent, own, parts in rows
        ]

    graphs = {
        name: GraphInterface(
            graph.signature, graph.summary, lineage(name), version.graph_paths[name]
        )
        for name in version.graph_names
        if (graph := version.graph(name))
    }
    return Interface(graphs, version.companion_files)
