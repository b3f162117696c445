"""The two sides of a comparison: files on this machine, and files of a model's versions."""

import hashlib
import mmap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from onnxgate.client.connection import Connection, version_path
from onnxgate.client.sources import read_blocks
from onnxgate.domain.chunks import (
    MAX_ITEMS,
    FoundChunks,
    Range,
    chunk_ranges,
)
from onnxgate.domain.files import FileView, inner_path
from onnxgate.domain.formats import protobuf
from onnxgate.domain.selection import is_graph
from onnxgate.domain.versions import VersionView

#: A SHA-256 and a length.
Chunk = tuple[str, int]


class LocalFile(NamedTuple):
    location: Path
    path: str
    """As a version would name it."""
    size: int

    def read(self, start: int, length: int) -> bytes:
        """As much of a range as lies inside the file."""
        start, end = max(0, start), min(self.size, start + length)
        return b"".join(read_blocks(self.location, start, max(0, end - start)))


class RemoteFile(NamedTuple):
    model: str
    version: int
    path: str
    size: int

    @classmethod
    def of(cls, version: VersionView, file: FileView) -> Self:
        return cls(version.model, version.version, version.stored_path(file.path), file.size)

    def route(self, kind: str) -> str:
        return version_path(self.model, self.version, kind, *self.path.split("/"))


def cut_into_chunks(files: Sequence[LocalFile]) -> dict[LocalFile, list[Range]]:
    """Cut the tensors as storage would. A file that has none is one chunk."""
    tensors: dict[Path, set[Range]] = defaultdict(set)
    for location, start, length in _tensors_of_graphs(files):
        tensors[location].add((start, length))
    ranges = {}
    for file in (file for file in files if file.size):
        inside = sorted(tensor for tensor in tensors[file.location] if sum(tensor) <= file.size)
        ranges[file] = list(chunk_ranges(inside)) or [(0, file.size)]
    return ranges


def local_chunks(
    ranges: Mapping[LocalFile, list[Range]],
) -> dict[Chunk, list[tuple[LocalFile, int]]]:
    """Where the files have each chunk."""
    chunks = defaultdict(list)
    for file in ranges:
        for start, length in ranges[file]:
            digest = hashlib.sha256()
            for block in read_blocks(file.location, start, length):
                digest.update(block)
            chunks[digest.hexdigest(), length].append((file, start))
    return chunks


def remote_chunks(
    connection: Connection, model: str, route: str, wanted: Sequence[Chunk]
) -> tuple[list[RemoteFile], dict[Chunk, list[tuple[RemoteFile, int]]]]:
    """The files that the registry offers, and where they have the wanted chunks."""
    files, chunks = [], defaultdict(list)
    for first in range(0, len(wanted) or 1, MAX_ITEMS):
        batch = wanted[first : first + MAX_ITEMS]
        found = connection.call(FoundChunks, "POST", route, idempotent=True, json={"chunks": batch})
        for each in found.files:
            files.append(file := RemoteFile(model, each.version, each.path, each.size))
            for index, start in each.chunks:
                chunks[batch[index]].append((file, start))
    return list(dict.fromkeys(files)), chunks


def files_in(folder: Path, paths: Iterable[str]) -> list[LocalFile]:
    """Those of the paths that a folder has, and the external data that its graphs name."""

    def present(locations: Iterable[Path]) -> list[LocalFile]:
        found = filter(Path.is_file, sorted(set(locations)))
        return [LocalFile(at, at.relative_to(folder).as_posix(), at.stat().st_size) for at in found]

    files = present(folder / path for path in paths)
    data = (location for location, _, _ in _tensors_of_graphs(files))
    return list(dict.fromkeys(files + present(data)))


def _tensors_of_graphs(files: Iterable[LocalFile]) -> Iterator[tuple[Path, int, int]]:
    """The file, start and length of each tensor. A damaged graph may give only some."""
    for graph in (file.location for file in files if file.size and is_graph(file.path)):
        with (
            graph.open("rb") as opened,
            mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as model,
            suppress(protobuf.WireError),
        ):
            for location, start, length in protobuf.tensor_ranges(model):
                if location is None:
                    yield graph, start, length
                elif path := inner_path(location):
                    yield graph.parent / path, start, length
