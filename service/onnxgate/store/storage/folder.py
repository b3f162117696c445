"""Storage in a folder, which several machines may share."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.errors import Unavailable
from onnxgate.store.storage.base import BLOCK, ObjectInfo, damaged
from onnxgate.store.storage.cache import link_or_copy


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> None:
        target = self._root / key
        missing = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid4().hex}")
        try:
            link_or_copy(source, partial)
            os.utime(partial)
            _sync(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        for entry in (target, *missing):
            _sync(entry.parent)

    def fetch(self, key: str, folder: Path) -> Path:
        if (path := self.local_path(key)) is None:
            raise damaged(key, "missing")
        return path

    def read(self, key: str, offset: int, length: int) -> Iterator[bytes]:
        with self.fetch(key, self._root).open("rb", buffering=0) as file:
            file.seek(offset)
            while length:
                if not (block := file.read(min(BLOCK, length))):
                    raise damaged(key, "cut short")
                length -= len(block)
                yield block

    def local_path(self, key: str) -> Path | None:
        path = self._root / key
        return path if path.is_file() else None

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def size(self, key: str) -> int | None:
        try:
            return (self._root / key).stat().st_size
        except FileNotFoundError:
            return None

    def entries(self, prefix: str) -> Iterator[ObjectInfo]:
        for folder, _, names in os.walk(self._root / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    written_at = datetime.fromtimestamp(status.st_mtime, UTC)
                    yield ObjectInfo(
                        path.relative_to(self._root).as_posix(), status.st_size, written_at
                    )

    def probe(self) -> None:
        nearest = next(folder for folder in (self._root, *self._root.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
            raise Unavailable("storage_unavailable", f"Cannot write to the folder {self._root}.")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
