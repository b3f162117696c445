"""How many cores this process may use, which in a container is fewer than the host has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

#: For cgroups v2 and v1: the controller's name, and the files that give a quota and its period.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that the process may run on, or its CPU quota rounded up if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    for controller, group in _cgroups(root):
        # A parent's quota applies too, and a container may see its own group as the topmost.
        for path in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / path
            with suppress(OSError, ValueError):  # no such file, or the quota `max`
                texts = [(folder / name).read_text() for name in _QUOTA_FILES[controller]]
                quota, period = map(int, " ".join(texts).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _cgroups(root: Path) -> Iterator[tuple[str, PurePosixPath]]:
    with suppress(OSError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in _QUOTA_FILES.keys() & set(controllers.split(",")):
                yield controller, PurePosixPath(path.lstrip("/"))
