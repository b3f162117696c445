"""A long-lived process: how it loads, what it is called, and that it ends with its parent."""

import ctypes
import gc
import sys

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def begin_loading() -> None:
    """Imports leave little garbage, and looking for it would take an eighth of their time."""
    gc.disable()


def finish_loading() -> None:
    """What is loaded is never collected, since that would make a fork copy all its pages."""
    gc.freeze()
    gc.enable()


def name_process(title: str) -> None:
    """Let `ps` tell a fork from its parent. On macOS that could crash it."""
    if sys.platform == "linux":
        from setproctitle import setproctitle

        setproctitle(title)


def end_with_parent(signal_number: int) -> None:
    """So that a `kill -9` leaves no orphans. Only Linux offers this."""
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal_number))
