"""Exports. Only a version's newest one can be downloaded, and only while its proof is current."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, NotFound
from onnxgate.domain.exports import ExportView
from onnxgate.domain.files import FileView, StoredFile
from onnxgate.domain.parts import choose_graph
from onnxgate.domain.reports import blocking, changes_since
from onnxgate.registry.catalog.lookup import baseline_aliases, find_model, find_version
from onnxgate.registry.catalog.status import model_state
from onnxgate.registry.context import Registry
from onnxgate.store.tables.catalog import Export, Model, Version


def get_export(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    export_format: str,
    graph: str | None = None,
) -> ExportView:
    with registry.read() as session:
        model = find_model(session, actor, name)
        return export_view(session, model, _newest(session, model, ref, export_format, graph))


def find_archive(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    export_format: str,
    graph: str | None = None,
) -> StoredFile:
    with registry.read() as session:
        model = find_model(session, actor, name)
        export = _newest(session, model, ref, export_format, graph)
        subject = f"The export of version {export.version} of `{name}`"
        if export.file is None:
            faults = " ".join(check.message for check in blocking(export.checks))
            raise Conflict("export_failed", f"{subject} did not pass its proof. {faults}")
        if changes := _changes(session, model, export):
            changed = f"{' and '.join(changes)} changed after its proof"
            raise Conflict("export_stale", f"{subject} is stale: {changed}. Export it again.")
        return export.file


def _newest(
    session: Session, model: Model, ref: str, export_format: str, graph: str | None
) -> Export:
    version = find_version(session, model, ref)
    number, graph = version.number, choose_graph(version.graph_names, graph)
    query = select(Export).where(
        Export.model_id == model.id,
        Export.version == number,
        Export.graph == graph,
        Export.format == export_format,
    )
    if (export := session.scalar(query.order_by(Export.id.desc()).limit(1))) is None:
        raise NotFound(
            "export_not_found",
            f"Version {number} of `{model.name}` has no {export_format} export. Make one with "
            f"`onnxgate export {model.name}:{number} --format {export_format}`.",
        )
    return export


def _changes(session: Session, model: Model, export: Export) -> list[str]:
    state = model_state(model, baseline_aliases(session, model))
    version = session.get_one(Version, (model.id, export.version))
    return list(
        changes_since(
            export.basis, state, version.number, version.metrics, version.reference_digests
        )
    )


def export_view(session: Session, model: Model, export: Export) -> ExportView:
    return ExportView(
        **dict(export.basis),
        model=model.name,
        version=export.version,
        format=export.format,
        verdict=export.verdict,
        stale=bool(_changes(session, model, export)),
        checks=export.checks,
        runtime=export.runtime,
        file=FileView(**export.file.model_dump(exclude={"extents"})) if export.file else None,
        job=export.job_id,
        created_at=export.created_at,
    )
