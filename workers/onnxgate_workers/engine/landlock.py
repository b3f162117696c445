"""Give up rights to files, with Linux's Landlock (5.13 and later).

A restriction is permanent, and applies to the calling thread and all that it starts.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

# The same on every architecture that onnxruntime is built for.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVS = 38
#: By the interface's version: write, create and remove; then also move; then also truncate.
_WRITE_RIGHTS = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
_READ_FILE = 0x4
#: Moving files between folders. Any restriction denies it unless it is allowed, from version 2.
_MOVE = 0x2000


def version() -> int:
    """The version of the kernel's interface, or 0 where it has none."""
    return max(_syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION), 0) if sys.platform == "linux" else 0


def write_only_within(*folders: Path) -> None:
    """Does nothing without Landlock."""
    if abi := version():
        rights = _WRITE_RIGHTS[min(abi, max(_WRITE_RIGHTS))]
        _restrict(rights, ((folder, rights) for folder in folders))


def can_deny_reading() -> bool:
    return version() >= 2


def deny_reading(file: Path) -> None:
    """Landlock can only allow. So allow all that is beside the file, or beside a folder above it.

    The memory of other processes becomes unreadable too.
    """
    if can_deny_reading():
        rights = _READ_FILE | _MOVE
        others = _all_but(file.resolve())
        _restrict(rights, ((each, rights if each.is_dir() else _READ_FILE) for each in others))


def _all_but(file: Path) -> Iterator[os.DirEntry[str]]:
    denied = {str(path): path.stat() for path in (file, *file.parents)}
    for folder in file.parents:
        with suppress(PermissionError), os.scandir(folder) as entries:
            yield from (entry for entry in entries if not _may_be_among(denied, entry))


def _may_be_among(denied: Mapping[str, os.stat_result], entry: os.DirEntry[str]) -> bool:
    """A symbolic link needs no rule: it has the rights of its target."""
    try:
        is_same = (os.path.samestat(entry.stat(), each) for each in denied.values())
        return entry.path in denied or entry.is_symlink() or any(is_same)
    except OSError:  # it has just been removed, or is not ours to see
        return True


def _restrict(rights: int, allowed: Iterable[tuple[os.PathLike[str], int]]) -> None:
    """Keep the `rights` only within the allowed paths."""
    handled = struct.pack("=Q", rights)
    ruleset = _checked(_syscall(_CREATE_RULESET, handled, len(handled), 0))
    for path, kept in allowed:
        with suppress(FileNotFoundError):
            opened = os.open(path, os.O_PATH)
            _checked(
                _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", kept, opened), 0)
            )
            os.close(opened)
    _checked(_libc().prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    _checked(_syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _syscall(*arguments: int | bytes) -> int:
    return int(_libc().syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
