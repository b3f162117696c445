"""Read one graph of a version as if it were all of it: its files, its goldens and its report."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Text, cast, or_, select
from sqlalchemy.orm import Session

from onnxgate.domain.parts import Part, choose_graph
from onnxgate.domain.reports import ReportDraft
from onnxgate.store.tables.catalog import GoldenSet, Model, Report, Version


def find_graph(version: Version, asked: str | None) -> Version:
    graph = version.graph(choose_graph(version.graph_names, asked))
    assert graph is not None
    return graph


def goldens_at(
    session: Session, model: Model, graph: str, revision: int | None
) -> GoldenSet | None:
    """The goldens that a graph had when the model's were at `revision`."""
    query = select(GoldenSet).where(
        GoldenSet.model_id == model.id,
        GoldenSet.graph == graph,
        GoldenSet.revision <= (revision or 0),
    )
    return session.scalar(query.order_by(GoldenSet.revision.desc()).limit(1))


def current_goldens(session: Session, model: Model, graph: str) -> GoldenSet | None:
    return goldens_at(session, model, graph, model.golden_revision)


def goldens_changed_since(session: Session, model: Model, graph: str, revision: int | None) -> bool:
    goldens = current_goldens(session, model, graph)
    return goldens is not None and goldens.revision > (revision or 0)


def graph_report(session: Session, graph: Version) -> ReportDraft | None:
    """A graph's share of its version's newest report."""
    if graph.report_id is None:
        return None
    report = session.get_one(Report, graph.report_id)
    if report.graphs:
        return report.graphs.get(graph.graph_name)
    return ReportDraft(basis=report.basis, checks=report.checks, fingerprints=report.fingerprints)


def graph_with_origin(session: Session, model: Model, name: str, origin: str) -> Version | None:
    """The part that was made in this way, in the version that was checked last."""
    query = select(Version).where(
        Version.model_id == model.id,
        Version.deleted_at.is_(None),
        Version.report_id.is_not(None),
        cast(Version.parts, Text).contains(origin, autoescape=True),
    )
    for version in session.scalars(query.order_by(Version.report_id.desc())):
        if any((part.name, part.origin) == (name, origin) for part in version.parts):
            return version.graph(name)
    return None


def has_graph(digest: str) -> ColumnElement[bool]:
    """True of the versions that have a graph with these bytes, alone or among others."""
    return (Version.graphs_digest == digest) | cast(Version.parts, Text).contains(digest)


def extended_graphs(session: Session, model: Model, parts: Sequence[Part]) -> str | None:
    """What a new version's `extends` is. An added graph must not hide where the others are from."""
    if not (digests := Counter(part.digest for part in parts)):
        return None
    query = select(Version.graphs_digest, Version.parts).where(
        Version.model_id == model.id, or_(*map(has_graph, digests))
    )
    found = {
        digest
        for digest, others in session.execute(query)
        if Counter([part.digest for part in others] or [digest]) < digests
    }
    return " ".join(sorted(found)) or None
