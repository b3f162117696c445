"""What serving systems may take: the versions that were published and are not withdrawn."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, select

from onnxgate.domain.access import Actor
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import StoredFile
from onnxgate.domain.views import VersionView
from onnxgate.registry.context import Registry
from onnxgate.registry.lookup import aliases_of, find_model, within_reach
from onnxgate.registry.standing import version_view
from onnxgate.registry.versions import SERVABLE, find_servable
from onnxgate.store.storage import read_extents
from onnxgate.store.tables import Alias, Model, Version


@dataclass(frozen=True)
class OfferedVersion:
    model: str
    number: int
    description: str
    tags: dict[str, str]
    author: str
    created_at: datetime
    aliases: list[str]


@dataclass(frozen=True)
class OfferedModel:
    name: str
    description: str
    tags: dict[str, str]
    created_at: datetime
    updated_at: datetime
    aliases: dict[str, int]
    versions: list[OfferedVersion]
    """Newest first."""


_MODEL = (Model.name, Model.description, Model.tags, Model.created_at, Model.updated_at)
_VERSION = (Version.number, Version.description, Version.tags, Version.author, Version.created_at)


def offered_version(registry: Registry, actor: Actor, name: str, ref: int | str) -> OfferedVersion:
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_servable(session, model, ref)
        facts = {column.key: getattr(version, column.key) for column in _VERSION}
        aliases = _at(aliases_of(session, model), version.number)
        return OfferedVersion(model=name, aliases=aliases, **facts)


def offered_model(registry: Registry, actor: Actor, name: str) -> OfferedModel:
    with registry.read() as session:
        find_model(session, actor, name)
    return offered_models(registry, actor, name)[0]


def offered_models(registry: Registry, actor: Actor, name: str | None = None) -> list[OfferedModel]:
    """Every model within the caller's reach, or only the one of this name."""
    actor.require("reader")
    which: ColumnElement[bool] = within_reach(actor, Model.name)
    if name is not None:
        which &= Model.name == name
    # Without a snapshot, a model may appear between two of these queries.
    models: dict[str, OfferedModel] = {}
    with registry.read() as session:
        for row in session.execute(select(*_MODEL).where(which)):
            models[row.name] = OfferedModel(**row._asdict(), aliases={}, versions=[])
        aliases = select(Model.name, Alias.name, Alias.version).where(Alias.model_id == Model.id)
        for owner, alias, number in session.execute(aliases.where(which)):
            if model := models.get(owner):
                model.aliases[alias] = number
        versions = select(Model.name.label("model"), *_VERSION).order_by(Version.number.desc())
        for found in session.execute(versions.where(Version.model_id == Model.id, which, SERVABLE)):
            if model := models.get(found.model):
                at = _at(model.aliases, found.number)
                model.versions.append(OfferedVersion(**found._asdict(), aliases=at))
    return list(models.values())


def offered_files(
    registry: Registry, actor: Actor, name: str, ref: int | str
) -> tuple[VersionView, list[StoredFile]]:
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_servable(session, model, ref)
        return version_view(session, model, version), version.stored_files


def verified_blocks(registry: Registry, file: StoredFile) -> Iterator[bytes]:
    """A file's bytes, for callers that check no digest: a damaged file never gets its end."""
    digest, held = hashlib.sha256(), b""
    for block in read_extents(registry.storage, file.extents):
        if held:
            yield held
        digest.update(held := block)
    if digest.hexdigest() != file.sha256:
        raise Problem(
            "damaged_blob", f"The stored `{file.path}` has lost its SHA-256. Run `onnxgate fsck`."
        )
    yield held


def _at(aliases: dict[str, int], number: int) -> list[str]:
    return sorted(alias for alias in aliases if aliases[alias] == number)
