"""Plan a push or a pull as copies: first of equal chunks, then of equal blocks in what is left.

A plan only saves bytes. If it cannot be finished, as with an older server, the rest is sent.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from onnxgate.client.connection import Connection, model_path, version_path
from onnxgate.client.disk import file_matches
from onnxgate.client.reuse.blocks import equal_blocks
from onnxgate.client.reuse.files import (
    Chunk,
    LocalFile,
    RemoteFile,
    cut_into_chunks,
    files_in,
    local_chunks,
    remote_chunks,
)
from onnxgate.client.sources import UploadSource
from onnxgate.domain.chunks import Range
from onnxgate.domain.deltas import Copy, in_order, new_ranges, spans
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import GRAPH_FILE, FileView
from onnxgate.domain.selection import is_graph
from onnxgate.domain.versions import VersionView

WantedT = TypeVar("WantedT", LocalFile, RemoteFile)
SourceT = TypeVar("SourceT", LocalFile, RemoteFile)

#: Fewer bytes are sent faster than they are compared.
_MIN_PLANNED_BYTES = 2**20
#: A file is compared block by block only if it lacks this share of the whole transfer.
_MIN_COMPARED_SHARE = 0.005
#: A delta takes several requests, so it must save this much, or half of the upload.
_MIN_SAVED_BYTES = 8 * 2**20
_MAX_EARLIER_FOLDERS = 2

log = logging.getLogger(__name__)


def plan_push(connection: Connection, model: str, source: UploadSource) -> list[Copy[RemoteFile]]:
    """The parts of an upload that the model's versions have, in order."""
    if source.size < _MIN_PLANNED_BYTES or not source.members:
        return []
    starts = {
        LocalFile(member.file, path, member.size): member.start
        for path, member in source.members.items()
    }
    route = model_path(model, "chunks")
    copies: defaultdict[LocalFile, list[Copy[RemoteFile]]] = defaultdict(list)
    with _optional():
        if not remote_chunks(connection, model, route, [])[0]:
            return []  # before any file is read
        connection.report_progress(f"Comparing {source.name}")
        ours = local_chunks(cut_into_chunks(list(starts)))
        remote_files, theirs = remote_chunks(connection, model, route, list(ours))
        copies = _chunk_copies(ours, theirs)
        for local, remote in _pairs(list(starts), remote_files, copies):
            known = [_inverse(copy, local) for copy in copies[local] if copy.source == remote]
            blocks = _equal_blocks(connection, local, remote, known)
            copies[local] += [_inverse(copy, remote) for copy in blocks]
    plan = in_order(
        copy._replace(start=starts[file] + copy.start) for file in copies for copy in copies[file]
    )
    saved = sum(copy.length for copy in plan)
    return plan if saved >= min(_MIN_SAVED_BYTES, source.size / 2) else []


def plan_pull(
    connection: Connection,
    version: VersionView,
    wanted: Sequence[FileView],
    folders: Iterable[Path],
) -> dict[RemoteFile, list[Copy[LocalFile]]]:
    """The parts of the wanted files that the folders of other versions have, in order."""
    if sum(file.size for file in wanted) < _MIN_PLANNED_BYTES:
        return {}
    remote_files = [RemoteFile.of(version, file) for file in wanted]
    copies: defaultdict[RemoteFile, list[Copy[LocalFile]]] = defaultdict(list)
    with _optional():
        if not (held := _held_files(version, wanted, folders)):
            return {}
        connection.report_progress("Comparing with the files that are here")
        ours = local_chunks(held)
        route = version_path(version.model, version.version, "chunks")
        copies = _chunk_copies(remote_chunks(connection, version.model, route, list(ours))[1], ours)
        for remote, local in _pairs(remote_files, list(held), copies):
            copies[remote] += _equal_blocks(connection, local, remote, copies[remote])
    return {remote: in_order(found) for remote, found in copies.items()}


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except (Problem, OSError) as error:
        log.debug("Stopped looking for bytes to reuse: %s", error)


def _held_files(
    version: VersionView, wanted: Sequence[FileView], folders: Iterable[Path]
) -> dict[LocalFile, list[Range]]:
    """Their chunks, without the files that are unchanged, which could take long to read."""
    lacking = {file.path for file in wanted}
    paths = {GRAPH_FILE, *version.graph_paths, *lacking, *map(version.stored_path, lacking)}
    found = filter(None, (files_in(folder, paths) for folder in folders))
    held = cut_into_chunks([*chain.from_iterable(islice(found, _MAX_EARLIER_FOLDERS))])
    unchanged = {file.path: file for file in version.files if file.path not in lacking}
    return {
        file: ranges
        for file, ranges in held.items()
        if not (file.path in unchanged and file_matches(file.location, unchanged[file.path]))
    }


def _chunk_copies(
    wanted: Mapping[Chunk, list[tuple[WantedT, int]]],
    sources: Mapping[Chunk, list[tuple[SourceT, int]]],
) -> defaultdict[WantedT, list[Copy[SourceT]]]:
    copies = defaultdict(list)
    for chunk in (chunk for chunk in wanted if chunk in sources):
        for file, start in wanted[chunk]:
            copies[file].append(Copy(start, chunk[1], *sources[chunk][0]))
    return copies


def _pairs(
    wanted: Sequence[WantedT],
    sources: Sequence[SourceT],
    copies: defaultdict[WantedT, list[Copy[SourceT]]],
) -> Iterator[tuple[WantedT, SourceT]]:
    """Each file that still lacks much, with the source that is most likely its other version."""
    least = sum(file.size for file in wanted) * _MIN_COMPARED_SHARE
    for file in wanted:
        if sum(length for _, length in _gaps(copies[file], file.size)) < least:
            continue
        shared = Counter[SourceT]()
        for copy in copies[file]:
            shared[copy.source] += copy.length
        likeness = {
            each: (
                shared[each],
                each.path == file.path,
                each.size == file.size,
                is_graph(each.path) and is_graph(file.path),
            )
            for each in sources
        }
        if likeness and any(likeness[best := max(likeness, key=likeness.__getitem__)]):
            yield file, best


def _equal_blocks(
    connection: Connection, local: LocalFile, remote: RemoteFile, known: list[Copy[LocalFile]]
) -> list[Copy[LocalFile]]:
    shifts = {copy.start: copy.offset - copy.start for copy in known if copy.source == local}
    return list(equal_blocks(connection, local, remote, _gaps(known, remote.size), shifts))


def _inverse(copy: Copy[object], source: SourceT) -> Copy[SourceT]:
    return Copy(copy.offset, copy.length, source, copy.start)


def _gaps(copies: Iterable[Copy[SourceT]], size: int) -> list[Range]:
    return new_ranges(spans(in_order(copies), 0, size))
