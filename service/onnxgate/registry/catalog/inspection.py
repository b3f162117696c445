"""Inspect and compare versions, using the structure that a worker stored with each."""

from functools import lru_cache

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.auth import Actor
from onnxgate.domain.files import Extent
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.listing import GraphSearch, GraphView, graph_view
from onnxgate.domain.inspection.structure import Structure
from onnxgate.registry.catalog.interfaces import breaking_changes_between
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.catalog.versions import find_artifact
from onnxgate.registry.context import Registry
from onnxgate.store.storage.base import read_extents

#: Blobs are named by their content, so what is cached under this never goes out of date.
StoredExtents = tuple[Extent, ...]


def structure(registry: Registry, actor: Actor, name: str, ref: int | str) -> Structure:
    """Shared between callers: don't change it."""
    return _unpacked(registry, _stored(registry, actor, name, ref))


def graph(
    registry: Registry, actor: Actor, name: str, ref: int | str, search: GraphSearch
) -> GraphView:
    return graph_view(structure(registry, actor, name, ref), **dict(search))


def diff(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: int | str,
    other: int | str,
    limit: int = DEFAULT_LIMIT,
    other_model: str | None = None,
) -> Diff:
    """From version `ref` to version `other`, which is of the same model unless one is named."""
    old = _stored(registry, actor, name, ref)
    found = _compared(registry, old, _stored(registry, actor, other_model or name, other), limit)
    if other_model not in (None, name):
        return found
    with registry.read() as session:  # the structures alone do not tell all that publishing knows
        model = find_model(session, actor, name)
        served, candidate = (find_version(session, model, each) for each in (ref, other))
        changes = breaking_changes_between(session, model, served, candidate)
    return found.model_copy(update={"breaking_changes": changes})


def _stored(registry: Registry, actor: Actor, name: str, ref: int | str) -> StoredExtents:
    return tuple(find_artifact(registry, actor, name, ref, STRUCTURE).extents)


@lru_cache(maxsize=8)
def _unpacked(registry: Registry, stored: StoredExtents) -> Structure:
    return Structure.unpack(b"".join(read_extents(registry.storage, stored)))


@lru_cache(maxsize=8)
def _compared(registry: Registry, old: StoredExtents, new: StoredExtents, limit: int) -> Diff:
    return compare(_unpacked(registry, old), _unpacked(registry, new), limit)
