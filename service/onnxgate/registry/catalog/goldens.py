"""Read a model's golden revisions."""

from sqlalchemy import select

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import NotFound
from onnxgate.domain.files import StoredFile
from onnxgate.domain.goldens import GoldenView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry.catalog.lookup import find_model
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first, whole_number
from onnxgate.store.tables.catalog import GoldenSet


def list_goldens(
    registry: Registry, actor: Actor, name: str, page: PageRequest
) -> Page[GoldenView]:
    with registry.read() as session:
        query = select(GoldenSet).where(GoldenSet.model_id == find_model(session, actor, name).id)
        rows, cursor = newest_first(session, query, GoldenSet.revision, page)
        return Page(items=[_view(name, row) for row in rows], next_cursor=cursor)


def get_goldens(
    registry: Registry, actor: Actor, name: str, revision: str
) -> tuple[GoldenView, StoredFile]:
    """`revision` is a number or `latest`."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        number = model.golden_revision if revision == LATEST else whole_number(revision)
        if (row := session.get(GoldenSet, (model.id, number or 0))) is None:
            raise NotFound("goldens_not_found", f"`{name}` has no golden revision {revision}.")
        return _view(name, row), row.file


def _view(name: str, row: GoldenSet) -> GoldenView:
    return GoldenView(
        **dict(row.summary),
        model=name,
        revision=row.revision,
        version=row.version,
        size=row.file.size,
        sha256=row.file.sha256,
        author=row.author,
        created_at=row.created_at,
    )
