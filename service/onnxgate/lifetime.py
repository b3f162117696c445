"""Set up a long-lived process: fast imports, its name in `ps`, and the signals that end it."""

import ctypes
import gc
import signal
import sys

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def begin_loading() -> None:
    """Pause garbage collection, which finds little during imports and takes 1/8 of their time."""
    gc.disable()


def finish_loading() -> None:
    """Resume garbage collection, except of what is loaded: a fork would copy all its pages."""
    gc.freeze()
    gc.enable()


def name_process(title: str) -> None:
    """Give a fork its own name in `ps`. Skipped on macOS, where it could crash the process."""
    if sys.platform == "linux":
        from setproctitle import setproctitle

        setproctitle(title)


def block_signals() -> None:
    """Call before a fork, which would swallow a signal with the handler that it inherits."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def unblock_signals() -> None:
    """Call in the parent after the fork, and in the child once it has its own handlers."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signal.valid_signals())


def end_with_parent(signal_number: int) -> None:
    """Get a signal when the parent dies, so that `kill -9` leaves no orphans. Linux only."""
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal_number))
