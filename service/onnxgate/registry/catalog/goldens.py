"""Read a model's golden revisions."""

from sqlalchemy import select

from onnxgate.domain.artifacts import probe_input
from onnxgate.domain.auth import Actor
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import NotFound
from onnxgate.domain.files import StoredFile
from onnxgate.domain.goldens import GoldenView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.parts import choose_graph
from onnxgate.registry.catalog.graphs import find_graph, goldens_at
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first, whole_number
from onnxgate.store.tables.catalog import GoldenSet, Version


def list_goldens(
    registry: Registry, actor: Actor, name: str, page: PageRequest
) -> Page[GoldenView]:
    with registry.read() as session:
        query = select(GoldenSet).where(GoldenSet.model_id == find_model(session, actor, name).id)
        rows, cursor = newest_first(session, query, GoldenSet.revision, page)
        return Page(items=[_view(name, row) for row in rows], next_cursor=cursor)


def get_goldens(
    registry: Registry, actor: Actor, name: str, revision: str, graph: str | None = None
) -> tuple[GoldenView, StoredFile]:
    """`revision` is a number or `latest`. With `graph`, it is what that graph had by then."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        number = model.golden_revision if revision == LATEST else whole_number(revision)
        row = session.get(GoldenSet, (model.id, number or 0))
        if row and graph is None and revision == LATEST:
            choose_graph(session.get_one(Version, (model.id, row.version)).graph_names, None)
        if row and graph is not None:
            row = goldens_at(session, model, graph, number)
        if row is None:
            of_graph = f" for the graph `{graph}`" if graph else ""
            raise NotFound(
                "goldens_not_found", f"`{name}` has no golden revision {revision}{of_graph}."
            )
        return _view(name, row), row.file


def _view(name: str, row: GoldenSet) -> GoldenView:
    return GoldenView(
        **dict(row.summary),
        model=name,
        revision=row.revision,
        version=row.version,
        graph=row.graph,
        size=row.file.size,
        sha256=row.file.sha256,
        author=row.author,
        created_at=row.created_at,
    )


def find_probe(
    registry: Registry, actor: Actor, name: str, ref: str, probe: str, graph: str | None
) -> StoredFile:
    with registry.read() as session:
        version = find_version(session, find_model(session, actor, name), ref)
        for file in find_graph(version, graph).artifacts:
            if file.path == probe_input(probe):
                return file
    raise NotFound(
        "probe_not_found",
        f"Version {ref} holds no probe `{probe}`. The inputs of the newest findings are kept with "
        "the control that they name. Check the failed version again to get it back.",
    )
