"""What serving systems may download: the versions that were published and are not withdrawn."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import StoredFile
from onnxgate.domain.probes import PROBES_CHECK, ProbeDetails
from onnxgate.domain.versions import ServableVersion, ServingFacts
from onnxgate.registry.catalog.caching import cached_until_model_changes
from onnxgate.registry.catalog.graphs import find_graph, graph_report
from onnxgate.registry.catalog.lookup import (
    SERVING,
    aliases_of,
    find_model,
    in_scope,
)
from onnxgate.registry.catalog.published import (
    find_servable,
    find_visible_model,
    latest_published,
    servable,
)
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.store.storage.base import read_extents
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias


@dataclass(frozen=True)
class PublishedVersion:
    model: str
    number: int
    description: str
    tags: dict[str, str]
    author: str
    created_at: datetime
    aliases: list[str]


@dataclass(frozen=True)
class PublishedModel:
    name: str
    description: str
    tags: dict[str, str]
    created_at: datetime
    updated_at: datetime
    aliases: dict[str, int]
    versions: list[PublishedVersion]
    """Newest first."""
    latest: int | None


_MODEL = (Model.name, Model.description, Model.tags, Model.created_at, Model.updated_at)
_VERSION = (Version.number, Version.description, Version.tags, Version.author, Version.created_at)


def published_version(
    registry: Registry, actor: Actor, name: str, ref: int | str
) -> PublishedVersion:
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        version = find_servable(session, actor, model, ref)
        columns = {column.key: getattr(version, column.key) for column in _VERSION}
        aliases = _at(aliases_of(session, model), version.number)
        return PublishedVersion(model=name, aliases=aliases, **columns)


def published_model(registry: Registry, actor: Actor, name: str) -> PublishedModel:
    with registry.read() as session:
        find_visible_model(session, actor, name)
    return published_models(registry, actor, name)[0]


def published_models(
    registry: Registry, actor: Actor, name: str | None = None
) -> list[PublishedModel]:
    """Every model in the caller's scope, or only the one of this name."""
    actor.require("consumer")
    which = in_scope(actor, Model.name) & Model.deleted_at.is_(None)
    if name is not None:
        which &= Model.name == name
    # Without a snapshot, a model may appear between two of these queries.
    models: dict[str, PublishedModel] = {}
    with registry.read() as session:
        latest = latest_published(session, which, approved_only=actor.sees_only_published)
        for row in session.execute(select(Model.id, *_MODEL).where(which)):
            fields = {column.key: getattr(row, column.key) for column in _MODEL}
            models[row.name] = PublishedModel(
                **fields, aliases={}, versions=[], latest=latest.get(row.id)
            )
        aliases = select(Model.name, Alias.name, Alias.version).where(Alias.model_id == Model.id)
        for owner, alias, number in session.execute(aliases.where(which, SERVING)):
            if model := models.get(owner):
                model.aliases[alias] = number
        versions = select(Model.name.label("model"), *_VERSION).order_by(Version.number.desc())
        versions = versions.where(Version.model_id == Model.id, which, servable(session, which))
        for found in session.execute(versions):
            if model := models.get(found.model):
                at = _at(model.aliases, found.number)
                model.versions.append(PublishedVersion(**found._asdict(), aliases=at))
    return list(models.values())


def published_files(
    registry: Registry, actor: Actor, name: str, ref: int | str
) -> tuple[ServableVersion, list[StoredFile]]:
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        version = find_servable(session, actor, model, ref)
        return _servable_view(session, model, version), version.stored_files


@cached_until_model_changes(32)
def published_files_by_path(
    registry: Registry, actor: Actor, name: str, ref: str
) -> dict[str, StoredFile]:
    return {file.path: file for file in published_files(registry, actor, name, ref)[1]}


def verified_blocks(registry: Registry, file: StoredFile) -> Iterator[bytes]:
    """A file's bytes, for callers that check no digest: the end of a damaged file is never sent."""
    digest, previous = hashlib.sha256(), b""
    for block in read_extents(registry.storage, file.extents):
        if previous:
            yield previous
        digest.update(previous := block)
    if digest.hexdigest() != file.sha256:
        raise Problem(
            "damaged_blob",
            f"The stored `{file.path}` has lost its SHA-256. Run `onnxgate fsck`.",
        )
    yield previous


def _at(aliases: dict[str, int], number: int) -> list[str]:
    return sorted(alias for alias in aliases if aliases[alias] == number)


def get_servable(registry: Registry, actor: Actor, name: str, ref: int | str) -> ServableVersion:
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        return _servable_view(session, model, find_servable(session, actor, model, ref))


def _servable_view(session: Session, model: Model, version: Version) -> ServableVersion:
    return ServableVersion(
        **dict(version_view(session, model, version)),
        **dict(_serving_facts(session, version)),
        graph_facts={
            part.name: _serving_facts(session, find_graph(version, part.name))
            for part in version.parts
        },
    )


def _serving_facts(session: Session, graph: Version) -> ServingFacts:
    report = graph_report(session, graph)
    details = {check.name: check.details for check in (report.checks if report else ())}
    probes = ProbeDetails.model_validate(details.get(PROBES_CHECK, {}))
    return ServingFacts(runtime_signature=graph.runtime_signature, batch_faults=probes.batch_faults)
