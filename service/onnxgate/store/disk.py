"""Keep room on the disk for the database, so that a rollback, a deletion and `gc` always work.

Uploads stop while a reserve is left. In case something else fills the disk, a ballast file holds
some space next to a SQLite database, and is deleted when the database needs it.
"""

import os
import shutil
from contextlib import suppress
from uuid import uuid4

from onnxgate.domain.errors import DiskFull, byte_size
from onnxgate.settings import Settings
from onnxgate.store.storage import storage_folder

BALLAST_FILE = "ballast"
#: SQLite's write-ahead log grows to 4 MB before it is reused.
_BALLAST_BYTES = 8 * 2**20
_LAST_BYTES = 2**19


def require_room(settings: Settings, size: int = 0) -> None:
    """Refuse to write `size` bytes into the reserve."""
    for free, reserve in _disks(settings):
        if free - size < reserve:
            raise DiskFull(
                "disk_full",
                f"The server's disk is full: {byte_size(free)} is free, and {byte_size(reserve)} "
                "is kept in reserve. Delete versions and run `onnxgate gc`, or add space.",
            )


def is_nearly_full(settings: Settings) -> bool:
    """Uploads stop short of the reserve, so the warning has to come earlier."""
    return any(free < 2 * reserve for free, reserve in _disks(settings))


def keep_ballast(settings: Settings) -> None:
    """Make the ballast, if it is missing and there is room for it."""
    ballast = settings.data_dir / BALLAST_FILE
    if settings.database_url or ballast.exists():
        return
    partial = settings.scratch_dir / uuid4().hex
    with suppress(DiskFull, OSError):
        require_room(settings, _BALLAST_BYTES)
        partial.write_bytes(os.urandom(_BALLAST_BYTES))  # zeros would take no room on ZFS
        partial.replace(ballast)
    partial.unlink(missing_ok=True)


def drop_ballast_if_full(settings: Settings) -> None:
    with suppress(OSError):
        if shutil.disk_usage(settings.data_dir).free < _LAST_BYTES:
            (settings.data_dir / BALLAST_FILE).unlink()


def _disks(settings: Settings) -> list[tuple[int, int]]:
    """The free and the reserved bytes of each local folder that uploads are written to."""
    folders = {settings.data_dir, storage_folder(settings)}
    usages = (shutil.disk_usage(folder) for folder in folders if folder and folder.is_dir())
    return [(disk.free, min(settings.disk_reserve_bytes, disk.total // 10)) for disk in usages]
