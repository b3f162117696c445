"""Read and describe versions, and find their files."""

from sqlalchemy import select

from onnxgate.domain.auth import Actor
from onnxgate.domain.companions import MAX_TEXT_BYTES, as_text
from onnxgate.domain.errors import NotFound, quoted
from onnxgate.domain.files import StoredFile
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.versions import VersionChanges, VersionView
from onnxgate.registry.catalog.annotations import annotate_directly
from onnxgate.registry.catalog.caching import cached_until_model_changes
from onnxgate.registry.catalog.graphs import find_graph
from onnxgate.registry.catalog.lookup import find_model, find_version, lock_model
from onnxgate.registry.catalog.published import find_visible, find_visible_model, visible
from onnxgate.registry.catalog.status import version_view, version_views
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.store.storage.base import read_extents
from onnxgate.store.tables.catalog import Model, Version


def list_versions(
    registry: Registry, actor: Actor, name: str, page: PageRequest
) -> Page[VersionView]:
    with registry.read() as session:
        model = find_visible_model(session, actor, name)
        shown = visible(session, actor, Model.id == model.id)
        query = select(Version).where(Version.model_id == model.id, shown)
        versions, cursor = newest_first(session, query, Version.number, page)
        return Page(items=version_views(session, model, versions), next_cursor=cursor)


def get_version(registry: Registry, actor: Actor, name: str, ref: int | str) -> VersionView:
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        return version_view(session, model, find_visible(session, actor, model, ref))


def deleted_versions(registry: Registry, name: str) -> set[int] | None:
    """None if the model itself is deleted."""
    # A deleted version has no origin, and an index finds those.
    deleted = (Version.model_id == Model.id) & Version.origin.is_(None)
    deleted &= Version.deleted_at.is_not(None)
    query = select(Version.number).select_from(Model).outerjoin(Version, deleted)
    with registry.read() as session:
        numbers = set(session.scalars(query.where(Model.name == name, Model.deleted_at.is_(None))))
    return set(filter(None, numbers)) if numbers else None


def update_version(
    registry: Registry, actor: Actor, name: str, ref: str, changes: VersionChanges
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, ref)
        annotate_directly(session, actor, model, version, changes)
        return version_view(session, model, version)


def find_file(registry: Registry, actor: Actor, name: str, ref: int | str, path: str) -> StoredFile:
    return _named(_files(registry, actor, name, str(ref)), path)


def read_text(registry: Registry, file: StoredFile) -> str | None:
    """None if the file is large, or is not text."""
    if file.size > MAX_TEXT_BYTES:
        return None
    return as_text(b"".join(read_extents(registry.storage, file.extents)))


@cached_until_model_changes(32)
def _files(registry: Registry, actor: Actor, name: str, ref: str) -> dict[str, StoredFile]:
    """One column has the extents of all files, and a pull asks for each file in turn."""
    with registry.read() as session:
        version = find_visible(session, actor, find_model(session, actor, name, "consumer"), ref)
        return {file.path: file for file in version.stored_files}


def find_artifact(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: int | str,
    artifact: str,
    graph: str | None = None,
) -> StoredFile:
    with registry.read() as session:
        version = find_version(session, find_model(session, actor, name), ref)
        artifacts = find_graph(version, graph).artifacts
        return _named({file.path: file for file in artifacts}, artifact)


def _named(files: dict[str, StoredFile], path: str) -> StoredFile:
    if found := files.get(path):
        return found
    known = quoted(files)
    raise NotFound("file_not_found", f"The version has no file `{path}`. Its files are: {known}.")
