"""Keep child processes running until SIGTERM or Ctrl-C, then stop them all.

The children are forks, so they share the time and memory that the supervisor spent on imports.
The supervisor must therefore hold no thread and no connection to a database.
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
from onnxgate.lifetime import (
    block_signals,
    end_with_parent,
    finish_loading,
    name_process,
    unblock_signals,
)
from onnxgate.settings import Settings

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_POLL_SECONDS = 0.05
_RESTART_SECONDS = 1
_EXIT_GRACE_SECONDS = 3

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
        """Let the children finish what they are doing. A second signal shortens the wait."""
        self._terminate_and_wait(self._settings.drain_seconds + _EXIT_GRACE_SECONDS, signals=1)
        if self._signals > 1:
            self._terminate_and_wait(_EXIT_GRACE_SECONDS, signals=2)
        for process in self._processes:
            _kill_group(process)

    @contextmanager
    def in_background(self, child: Child) -> Iterator[None]:
        """Run a child once, while the block runs. Then raise its error, if it had one."""
        receiver, sender = Pipe(duplex=False)

        def run_and_report() -> None:
            try:
                child.main()
            except (Problem, OSError) as error:
                sender.send(error)

        self._processes.append(process := _fork(Child(child.name, run_and_report)))
        sender.close()
        yield
        while not (self._signals or receiver.poll(_POLL_SECONDS)):
            pass
        if self._signals:
            raise SystemExit
        with receiver, suppress(EOFError):
            raise receiver.recv()
        self._processes.pop().join()
        if status := process.exitcode:
            raise Unavailable("start_failed", f"The {child.name} ended unexpectedly ({status}).")

    def run(self, children: Sequence[Child]) -> None:
        """Start the children, and keep them running until a signal comes."""
        finish_loading()
        self._processes.extend(map(_fork, children))
        while not self._signals:
            time.sleep(_POLL_SECONDS)
            for index, child in enumerate(children):
                if (status := self._processes[index].exitcode) is not None and not self._signals:
                    log.warning("The %s ended (%d), and restarts", child.name, status)
                    _kill_group(self._processes[index])
                    time.sleep(_RESTART_SECONDS)
                    self._processes[index] = _fork(child)

    def _terminate_and_wait(self, seconds: float, signals: int) -> None:
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + seconds
        while self._signals <= signals and time.monotonic() < deadline:
            if not any(process.is_alive() for process in self._processes):
                return
            time.sleep(_POLL_SECONDS)

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def _fork(child: Child) -> ForkProcess:
    process = ForkProcess(target=_child_main, args=[child, os.getpid()], name=child.name)
    block_signals()
    try:
        process.start()
    finally:
        unblock_signals()
    return process


def _child_main(child: Child, supervisor_pid: int) -> None:
    os.setsid()  # Ctrl-C is for the supervisor, which passes it on in order
    name_process(f"onnxgate: {child.name}")
    end_with_parent(signal.SIGTERM)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    unblock_signals()
    if os.getppid() == supervisor_pid:  # else it died before `end_with_parent` took effect
        child.main()


def _kill_group(process: ForkProcess) -> None:
    """Kill a child and every process that it has started."""
    assert process.pid
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
