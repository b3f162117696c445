"""Give up the right to write outside some folders, with Linux's Landlock (5.13 and later)."""

import ctypes
import os
import struct
import sys
from pathlib import Path

# The same on every architecture that onnxruntime is built for.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVS = 38
#: By the interface's version: write, create and remove; then also move; then also truncate.
_WRITE_RIGHTS = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}


def version() -> int:
    """The version of the kernel's interface, or 0 where it has none."""
    return max(_syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION), 0) if sys.platform == "linux" else 0


def write_only_within(*folders: Path) -> None:
    """Permanently restrict this thread and all that it starts. Does nothing without Landlock."""
    if not (abi := version()):
        return
    rights = _WRITE_RIGHTS[min(abi, max(_WRITE_RIGHTS))]
    handled = struct.pack("=Q", rights)
    ruleset = _checked(_syscall(_CREATE_RULESET, handled, len(handled), 0))
    for folder in folders:
        opened = os.open(folder, os.O_RDONLY)
        rule = struct.pack("=Qi", rights, opened)
        _checked(_syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
        os.close(opened)
    _checked(_libc().prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    _checked(_syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _syscall(*arguments: int | bytes) -> int:
    return int(_libc().syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
