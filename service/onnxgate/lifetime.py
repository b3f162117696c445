"""Tie a process's life to its parent's, so that a `kill -9` leaves no orphans."""

import ctypes
import sys

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def end_with_parent(signal_number: int) -> None:
    """Only Linux offers this. Elsewhere it does nothing."""
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal_number))
