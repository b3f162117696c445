"""Inspect and compare versions, using the structure that a worker stored with each."""

from collections.abc import Collection
from functools import lru_cache

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.auth import Actor
from onnxgate.domain.files import Extent, StoredFile
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.listing import GraphSearch, GraphView, graph_view
from onnxgate.domain.inspection.structure import Structure
from onnxgate.domain.inspection.version_diff import file_changes, joint_diff
from onnxgate.registry.catalog.graphs import find_graph
from onnxgate.registry.catalog.interfaces import breaking_changes_between
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.catalog.versions import find_artifact
from onnxgate.registry.context import Registry
from onnxgate.store.storage.base import read_extents
from onnxgate.store.tables.catalog import Version

#: Blobs are named by their content, so what is cached under this never goes out of date.
StoredExtents = tuple[Extent, ...]


def structure(
    registry: Registry, actor: Actor, name: str, ref: int | str, graph: str | None = None
) -> Structure:
    """Shared between callers: don't change it."""
    stored = find_artifact(registry, actor, name, ref, STRUCTURE, graph)
    return _unpacked(registry, tuple(stored.extents))


def graph(
    registry: Registry, actor: Actor, name: str, ref: int | str, search: GraphSearch
) -> GraphView:
    found = structure(registry, actor, name, ref, search.graph)
    return graph_view(found, **search.model_dump(exclude={"graph"}))


def diff(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: int | str,
    other: int | str,
    limit: int = DEFAULT_LIMIT,
    other_model: str | None = None,
    graph: str | None = None,
) -> Diff:
    """From version `ref` to version `other`, which is of the same model unless one is named."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        old = find_version(session, model, ref)
        new = find_version(session, find_model(session, actor, other_model or name), other)
        if graph is None:
            names = [each for each in old.graph_names if each in new.graph_names]
            pairs = {each: (find_graph(old, each), find_graph(new, each)) for each in names}
        else:  # a lone graph can be compared with any one of several
            asked = [graph if v.parts or not (old.parts or new.parts) else None for v in (old, new)]
            pairs = {graph: (find_graph(old, asked[0]), find_graph(new, asked[1]))}
        stored = {each: [_structure_of(side) for side in pair] for each, pair in pairs.items()}
        files = [[] if graph else _unpaired_files(side, pairs) for side in (old, new)]
        several = graph is None and bool(old.parts or new.parts)
        # The structures alone do not tell all that publishing knows.
        whole = graph is None and old.model_id == new.model_id
        breaks = breaking_changes_between(session, model, old, new) if whole else None

    def read(file: StoredFile) -> bytes:
        return b"".join(read_extents(registry.storage, file.extents))

    diffs = {each: _compared(registry, a, b, limit) for each, (a, b) in stored.items()}
    found = joint_diff(diffs, file_changes(files[0], files[1], read), several=several)
    return found if breaks is None else found.model_copy(update={"breaking_changes": breaks})


def _structure_of(graph: Version) -> StoredExtents:
    return next(tuple(file.extents) for file in graph.artifacts if file.path == STRUCTURE)


def _unpaired_files(version: Version, paired: Collection[str]) -> list[StoredFile]:
    """The companions, and the file of each graph that the other version lacks."""
    graphs = version.graph_paths
    paths = {*version.companions, *(graphs[name] for name in graphs if name not in paired)}
    return [file for file in version.stored_files if file.path in paths] if paths else []


@lru_cache(maxsize=8)
def _unpacked(registry: Registry, stored: StoredExtents) -> Structure:
    return Structure.unpack(b"".join(read_extents(registry.storage, stored)))


@lru_cache(maxsize=8)
def _compared(registry: Registry, old: StoredExtents, new: StoredExtents, limit: int) -> Diff:
    return compare(_unpacked(registry, old), _unpacked(registry, new), limit)
