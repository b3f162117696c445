"""Keep child processes running until SIGTERM or Ctrl-C, then stop them all.

The children are forks, so what the supervisor has imported is paid for once, in time and in
memory. It must therefore hold no thread and no connection to a database.
"""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.context import ForkProcess
from typing import Self

from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.lifetime import end_with_parent, finish_loading, name_process
from onnxgate.settings import Settings

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LOOK_SECONDS = 0.05
_RESTART_SECONDS = 1
_LAST_WORDS_SECONDS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Child:
    name: str
    main: Callable[[], object]


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._processes: list[ForkProcess] = []
        self._signals = 0

    def __enter__(self) -> Self:
        for number in _STOP_SIGNALS:
            signal.signal(number, self._count_signal)
        return self

    def __exit__(self, *_: object) -> None:
        """Let the children finish what they are doing. A second signal hurries them."""
        self._ask_to_end(self._settings.drain_seconds + _LAST_WORDS_SECONDS, signals=1)
        if self._signals > 1:
            self._ask_to_end(_LAST_WORDS_SECONDS, signals=2)
        for process in self._processes:
            _bury(process)

    @contextmanager
    def meanwhile(self, child: Child) -> Iterator[None]:
        """Run a child once, beside the block. Then raise what stopped it, if anything did."""
        ours, theirs = Pipe(duplex=False)

        def report() -> None:
            try:
                child.main()
            except (Problem, OSError) as error:
                theirs.send(error)

        self._processes.append(process := _fork(Child(child.name, report)))
        theirs.close()
        yield
        while not (self._signals or ours.poll(_LOOK_SECONDS)):
            pass
        if self._signals:
            raise SystemExit
        with ours, suppress(EOFError):
            raise ours.recv()
        self._processes.pop().join()
        if status := process.exitcode:
            raise Unavailable("start_failed", f"The {child.name} broke off ({status}).")

    def run(self, children: Sequence[Child]) -> None:
        """Start the children, and keep them running until a signal comes."""
        finish_loading()
        self._processes.extend(map(_fork, children))
        while not self._signals:
            time.sleep(_LOOK_SECONDS)
            for index, child in enumerate(children):
                if (status := self._processes[index].exitcode) is not None and not self._signals:
                    log.warning("The %s ended (%d), and restarts", child.name, status)
                    _bury(self._processes[index])
                    time.sleep(_RESTART_SECONDS)
                    self._processes[index] = _fork(child)

    def _ask_to_end(self, seconds: float, signals: int) -> None:
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + seconds
        while self._signals <= signals and time.monotonic() < deadline:
            if not any(process.is_alive() for process in self._processes):
                return
            time.sleep(_LOOK_SECONDS)

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def _fork(child: Child) -> ForkProcess:
    process = ForkProcess(target=_become, args=[child, os.getpid()], name=child.name)
    # Held back until the child has dropped our handlers, which would swallow them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    return process


def _become(child: Child, supervisor: int) -> None:
    os.setsid()  # Ctrl-C is for the supervisor, which passes it on in order
    name_process(f"onnxgate: {child.name}")
    end_with_parent(signal.SIGTERM)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    if os.getppid() == supervisor:  # else it died too early for us to be told
        child.main()


def _bury(process: ForkProcess) -> None:
    """End a child and whatever it has started."""
    assert process.pid
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
