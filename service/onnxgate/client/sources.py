"""The bytes to upload: one file, or several as a tar that is never written to disk."""

import hashlib
import mmap
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onnxgate.domain.errors import Invalid
from onnxgate.domain.formats import protobuf

_BLOCK_BYTES = 2**20


class Member(NamedTuple):
    """A file inside an upload."""

    file: Path
    start: int
    size: int


class UploadSource:
    """Files and literal bytes, read as one stream from any offset.

    `paths` names the files among the pieces, in order, if they are not an archive already.
    """

    def __init__(self, name: str, pieces: list[bytes | Path], paths: Sequence[str] = ()) -> None:
        self.name = name
        self._pieces = [(p, len(p) if isinstance(p, bytes) else p.stat().st_size) for p in pieces]
        self.size, members = 0, []
        for piece, size in self._pieces:
            if isinstance(piece, Path):
                members.append(Member(piece, self.size, size))
            self.size += size
        self.members = dict(zip(paths, members, strict=False))

    def fingerprint(self) -> str:
        """Changes whenever one of the files does, without reading them."""
        states = [
            piece if isinstance(piece, bytes) else _file_state(piece) for piece, _ in self._pieces
        ]
        return hashlib.sha256(repr(states).encode()).hexdigest()

    def blocks(self, start: int, length: int) -> Iterator[bytes]:
        for piece, size in self._pieces:
            taken = max(0, min(size - start, length))
            if taken and isinstance(piece, bytes):
                yield piece[start : start + taken]
            elif taken and isinstance(piece, Path):
                yield from read_blocks(piece, start, taken)
            start, length = max(0, start - size), length - taken


def goldens_source(path: Path) -> UploadSource:
    """A golden file, or a folder of them."""
    if not path.is_dir():
        require_content(path)
        return UploadSource(path.name, [path])
    found = {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*"))}
    wanted = {
        name: file for name, file in found.items() if file.is_file() and file.suffix != ".onnx"
    }
    if not wanted:
        raise Invalid("no_file", f"{path} has no golden files.")
    return tar_source(path.name, {f"{path.resolve().name}/{name}": wanted[name] for name in wanted})


def _file_state(file: Path) -> tuple[object, ...]:
    stat = file.stat()
    return file.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def require_content(file: Path) -> None:
    if not file.is_file():
        raise Invalid("no_file", f"There is no file {file}.")
    if not file.stat().st_size:
        raise Invalid("empty_file", f"{file} is empty.")


def external_locations(file: Path) -> set[str]:
    with (
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as model,
        suppress(protobuf.WireError),
    ):
        return protobuf.external_locations(model)
    return set()  # an archive, or no model at all


def tar_source(name: str, files: Mapping[str, Path | bytes]) -> UploadSource:
    pieces: list[bytes | Path] = []
    for path, file in files.items():
        entry = tarfile.TarInfo(path)
        entry.size = len(file) if isinstance(file, bytes) else file.stat().st_size
        pieces += [entry.tobuf(tarfile.PAX_FORMAT), file, bytes(-entry.size % tarfile.BLOCKSIZE)]
    paths = [path for path, file in files.items() if isinstance(file, Path)]
    return UploadSource(name, [*pieces, bytes(2 * tarfile.BLOCKSIZE)], paths)


def read_blocks(path: Path, start: int, length: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while length:
            if not (block := file.read(min(_BLOCK_BYTES, length))):
                raise Invalid("file_changed", f"{path} shrank while it was being sent.")
            length -= len(block)
            yield block
