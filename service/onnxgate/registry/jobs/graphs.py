"""What a worker reads about a version's graphs, to do no work twice for one that is unchanged."""

from collections.abc import Mapping

from sqlalchemy.orm import Session, undefer

from onnxgate.domain.artifacts import DESCRIPTIONS
from onnxgate.domain.assembly import WholeVersion
from onnxgate.domain.errors import NotFound
from onnxgate.domain.policy import OnUpload, Policy
from onnxgate.domain.reports import ReportBasis, ReportDraft, verdict_of
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.catalog.graphs import (
    find_graph,
    goldens_changed_since,
    graph_report,
    graph_with_origin,
)
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.leases import Lease
from onnxgate.store.tables.catalog import Model, Version


def whole_version(registry: Registry, lease: Lease, number: int) -> tuple[WholeVersion, Policy]:
    """A version as an edit with no steps would leave it, and the policy for all of it."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        version = session.get_one(Version, (model.id, number), options=[undefer("*")])
        if version.deleted_at:
            raise NotFound("version_not_found", f"Version {number} was deleted.")
        return WholeVersion(
            graphs={name: _as_draft(find_graph(version, name)) for name in version.graph_names},
            paths=version.graph_paths,
            companions=[file for file in version.stored_files if file.path in version.companions],
        ), policy_of(session, model)


def earlier_graph(registry: Registry, lease: Lease, origin: str) -> VersionDraft | None:
    """The lease's graph, if a version of several has it from the same origin."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        if (graph := graph_with_origin(session, model, lease.graph or "", origin)) is None:
            return None
        steps = OnUpload.model_validate({"steps": graph.steps}).steps
        return _as_draft(graph).model_copy(update={"steps": steps, "notes": graph.notes})


def current_graph_report(
    registry: Registry, lease: Lease, origin: str, now: ReportBasis
) -> ReportDraft | None:
    """The newest report of the lease's graph, if it passed and nothing under it has changed."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        graph = graph_with_origin(session, model, lease.graph or "", origin)
        if graph is None or (report := graph_report(session, graph)) is None:
            return None
        then, name = report.basis, graph.graph_name
        is_current = (
            verdict_of(report.checks) == "passed"
            and (then.policy_revision, then.metrics) == (now.policy_revision, now.metrics)
            and then.references.get(name) == now.references.get(name)
            and not goldens_changed_since(session, model, name, then.golden_revision)
            and _same_baselines(session, graph, then.baselines, now.baselines)
        )
        kept = {"basis": now, "kept_from": report.kept_from or graph.number}
        return report.model_copy(update=kept) if is_current else None


def _same_baselines(
    session: Session, graph: Version, then: Mapping[str, int | None], now: Mapping[str, int | None]
) -> bool:
    def digest(number: int | None) -> str | None:
        version = session.get(Version, (graph.model_id, number)) if number else None
        baseline = version.graph(graph.graph_name) if version else None
        return baseline.digest if baseline else None

    # Publishing a graph makes it the baseline, which must not outdate its own report.
    return all(digest(n) in (digest(then.get(alias)), graph.digest) for alias, n in now.items())


def _as_draft(graph: Version) -> VersionDraft:
    return VersionDraft(
        origin=graph.origin or "",
        files=graph.stored_files,
        artifacts=[file for file in graph.artifacts if file.path in DESCRIPTIONS],
        signature=graph.signature,
        summary=graph.summary,
        identities=graph.identities,
    )
