"""A machine's own copies of remote blobs, within a size. All its processes share them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # another file system, or one without links
        shutil.copyfile(source, target)


class BlobCache:
    """Files go in and out as hard links, so eviction takes nothing from a job that uses one."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def link_to(self, name: str, target: Path) -> bool:
        try:
            link_or_copy(self._folder / name, target)
            os.utime(self._folder / name)
        except FileNotFoundError:
            return target.exists()
        return True

    def add(self, name: str, source: Path) -> None:
        """Add a file if it fits, in place of those that were used longest ago."""
        if source.stat().st_size > self._max_bytes:
            return
        partial = self._folder / uuid4().hex
        with suppress(OSError):  # whoever has the file can do without a second copy
            self._folder.mkdir(exist_ok=True)
            link_or_copy(source, partial)
            os.utime(partial)
            partial.replace(self._folder / name)
        partial.unlink(missing_ok=True)
        self._evict()

    def _evict(self) -> None:
        files = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        room = self._max_bytes
        for _, size, path in sorted(files, reverse=True):
            if (room := room - size) < 0:
                path.unlink(missing_ok=True)
