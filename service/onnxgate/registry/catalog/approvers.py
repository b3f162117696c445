"""Who may approve a version, and whose approvals count. Nobody approves their own work."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.provenance import Provenance
from onnxgate.registry.catalog.blockers import relatives_of
from onnxgate.registry.catalog.graphs import has_graph
from onnxgate.registry.catalog.published import at_approved_alias
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.events import Event
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import AliasMove, Approval


def is_approver(actor: Actor) -> bool:
    return actor.has_role("approver") and not actor.anonymous


def authors_of(session: Session, model: Model, versions: Sequence[Version]) -> dict[int, set[str]]:
    """For each version, the people who may not approve it.

    They pushed or edited its graphs or any that those come from, or set a metric that its report
    read.
    """
    relatives = relatives_of(session, model.id, [version.number for version in versions])
    provenance = Provenance.of_graphs(relatives)
    roots = {relative.root for relative in relatives}
    makers, metric_setters = _makers(session, model, roots), _metric_setters(session, model, roots)
    reading_metrics = select(Report.version).where(
        Report.id.in_([version.report_id for version in versions]),
        Report.basis["metrics"].as_string().is_not(None),
    )
    read_metrics = set(session.scalars(reading_metrics))
    authors = {each.number: _makers_of_unapproved_graphs(session, model, each) for each in versions}
    for number, people in authors.items():
        for digest in provenance.sources(number):
            people |= makers[digest] | (metric_setters[digest] if number in read_metrics else set())
    return authors


def approvers_of(session: Session, model_id: int, report_id: int | None) -> set[str]:
    return approvers_by_report(session, model_id, [report_id])[report_id]


def approvers_by_report(
    session: Session, model_id: int, report_ids: Sequence[int | None]
) -> defaultdict[int | None, set[str]]:
    """For each report, the people whose latest decision on it is to approve."""
    latest = (
        select(func.max(Approval.id))
        .where(Approval.model_id == model_id, Approval.report_id.in_(report_ids))
        .where(Approval.decision != "lift")
        .group_by(Approval.report_id, Approval.actor)
    )
    approving = (Approval.id.in_(latest), Approval.decision == "approve")
    approvers = defaultdict(set)
    query = select(Approval.report_id, Approval.actor).where(*approving)
    for report_id, actor in session.execute(query):
        approvers[report_id].add(actor)
    return approvers


def counted_approvers(session: Session, model: Model, version: Version) -> set[str]:
    """Of the newest report. An approval stops counting if the one who gave it becomes an author."""
    if not (approvers := approvers_of(session, model.id, version.report_id)):
        return set()
    return approvers - authors_of(session, model, [version])[version.number]


def _makers(session: Session, model: Model, roots: set[int]) -> dict[str, set[str]]:
    """By digest. A repeated push or edit makes no version, so only its job names its author."""
    versions = (Version.model_id == model.id) & Version.root.in_(roots)
    made = case((Job.kind == "upload", Job.source_version), (Job.kind == "edit", Job.version))
    first = select(Version.graphs_digest, Version.author).where(versions)
    repeated = select(Version.graphs_digest, Job.author).where(
        versions, Job.model_id == model.id, Version.number == made
    )
    makers = defaultdict(set)
    for digest, author in session.execute(first.union(repeated)):
        makers[digest].add(author)
    return makers


def _makers_of_unapproved_graphs(session: Session, model: Model, version: Version) -> set[str]:
    """Whoever brought one of several graphs in another version, until it is served with approvals.

    After that, the author of an unchanged encoder may approve each new decoder.
    """
    if not version.parts:
        return set()
    approved = select(Version.root).where(
        Version.model_id == model.id,
        AliasMove.model_id == model.id,
        AliasMove.version == Version.number,
        at_approved_alias(session, Model.id == model.id),
    )
    approved_roots, people = set(session.scalars(approved)), set[str]()
    for part in session.get_one(Version, (model.id, version.root)).parts:
        having = select(Version.root, Version.graphs_digest).filter_by(model_id=model.id)
        rows = session.execute(having.where(has_graph(part.digest))).all()
        if approved_roots.isdisjoint(roots := {row.root for row in rows}):
            makers = _makers(session, model, roots)
            people.update(*(makers[row.graphs_digest] for row in rows))
    return people


def _metric_setters(session: Session, model: Model, roots: set[int]) -> dict[str, set[str]]:
    query = select(Version.graphs_digest, Event.actor).where(
        Version.model_id == model.id,
        Version.root.in_(roots),
        Event.model == model.name,
        Event.version == Version.number,
        Event.kind == "version.updated",
        Event.details["metrics"].as_string().is_not(None),
    )
    setters = defaultdict(set)
    for digest, actor in session.execute(query.distinct()):
        setters[digest].add(actor)
    return setters
