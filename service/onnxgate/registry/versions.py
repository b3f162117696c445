"""Read and describe versions, and find their files."""

from functools import lru_cache

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.access import Actor
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import Conflict, NotFound, quoted
from onnxgate.domain.files import StoredFile
from onnxgate.domain.requests import PageRequest, VersionChanges
from onnxgate.domain.views import Page, VersionView
from onnxgate.registry import events
from onnxgate.registry.context import Registry
from onnxgate.registry.lookup import find_alias, find_model, find_version, lock_model, newest_first
from onnxgate.registry.models import merged_tags
from onnxgate.registry.standing import version_view, version_views
from onnxgate.store.tables import AliasMove, Model, Version

_TWIN = aliased(Version)
#: True of the versions that serving routes offer.
SERVABLE = (
    exists().where(AliasMove.model_id == Version.model_id, AliasMove.version == Version.number)
    & ~exists().where(
        _TWIN.model_id == Version.model_id,
        _TWIN.digest == Version.digest,
        _TWIN.withdrawal_reason.is_not(None),
    )
    & Version.deleted_at.is_(None)
)
_STAMP = select(Model.stamp).where(Model.name == bindparam("key"))


def list_versions(
    registry: Registry, actor: Actor, name: str, page: PageRequest
) -> Page[VersionView]:
    with registry.read() as session:
        model = find_model(session, actor, name)
        query = select(Version).where(Version.model_id == model.id, Version.deleted_at.is_(None))
        versions, cursor = newest_first(session, query, Version.number, page)
        return Page(items=version_views(session, model, versions), next_cursor=cursor)


def get_version(registry: Registry, actor: Actor, name: str, ref: int | str) -> VersionView:
    with registry.read() as session:
        model = find_model(session, actor, name)
        return version_view(session, model, find_version(session, model, ref))


def get_servable(registry: Registry, actor: Actor, name: str, ref: int | str) -> VersionView:
    with registry.read() as session:
        model = find_model(session, actor, name)
        return version_view(session, model, find_servable(session, model, ref))


def find_servable(session: Session, model: Model, ref: int | str) -> Version:
    """A version that was published and is not withdrawn. `latest` is the newest such."""
    query = select(Version).where(Version.model_id == model.id, SERVABLE)
    if ref != LATEST:
        query = query.where(Version.number == find_version(session, model, ref).number)
    if version := session.scalar(query.order_by(Version.number.desc()).limit(1)):
        return version
    if ref == LATEST:
        raise NotFound("version_not_found", f"No version of `{model.name}` is published.")
    raise Conflict(
        "not_published",
        f"Version {ref} of `{model.name}` was never published, or is withdrawn, so it is not "
        "served. Its files can still be downloaded, for debugging.",
    )


def resolve_alias(registry: Registry, actor: Actor, name: str, alias: str) -> bytes:
    """The version at an alias, as JSON. The answer is reused only while the model is unchanged."""
    actor.require("reader", name)
    stamp = registry.database.look_up(_STAMP, name)
    return _resolved(registry, actor, name, alias, stamp and stamp[0])


@lru_cache(maxsize=4096)
def _resolved(registry: Registry, actor: Actor, name: str, alias: str, stamp: int | None) -> bytes:
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_version(session, model, find_alias(session, model, alias).version)
        return version_view(session, model, version).model_dump_json().encode()


def update_version(
    registry: Registry, actor: Actor, name: str, ref: str, changes: VersionChanges
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, ref)
        annotate(session, actor.name, model, version, changes)
        return version_view(session, model, version)


def annotate(
    session: Session, actor: str, model: Model, version: Version, changes: VersionChanges
) -> None:
    before = (version.description, version.tags, version.metrics)
    if changes.description is not None:
        version.description = changes.description
    version.tags = merged_tags(version.tags, changes.tags)
    version.metrics = version.metrics | changes.metrics
    if before != (version.description, version.tags, version.metrics):
        details = changes.model_dump(exclude_defaults=True)
        events.record(session, "version.updated", actor, model, version.number, **details)


def find_file(registry: Registry, actor: Actor, name: str, ref: int | str, path: str) -> StoredFile:
    with registry.read() as session:
        version = find_version(session, find_model(session, actor, name), ref)
        return _named(version.stored_files, path)


def find_artifact(
    registry: Registry, actor: Actor, name: str, ref: int | str, artifact: str
) -> StoredFile:
    with registry.read() as session:
        version = find_version(session, find_model(session, actor, name), ref)
        return _named(version.artifacts, artifact)


def _named(files: list[StoredFile], path: str) -> StoredFile:
    if found := next((file for file in files if file.path == path), None):
        return found
    known = quoted(file.path for file in files)
    raise NotFound("file_not_found", f"The version has no file `{path}`. Its files are: {known}.")
