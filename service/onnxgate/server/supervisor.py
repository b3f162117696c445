"""Keep child processes running until SIGTERM or Ctrl-C, then stop them all."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from onnxgate.lifetime import end_with_parent
from onnxgate.settings import PREFIX, Settings

_LOOK_SECONDS = 0.05
_RESTART_SECONDS = 1
_LAST_WORDS_SECONDS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Child:
    name: str
    arguments: Sequence[str]
    """What follows `python -m`."""
    descriptors: Sequence[int] = ()


WORKER = Child("worker", ["onnxgate_workers"])


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._running: list[tuple[Child, subprocess.Popen[bytes]]] = []
        self._signals = 0

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._count_signal)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop([process for _, process in self._running])

    def start(self, child: Child) -> None:
        self._running.append((child, self._start(child)))

    def run(self, more: Sequence[Child]) -> None:
        """Start more children, and keep all of them running until a signal comes."""
        for child in more:
            self.start(child)
        while not self._signals:
            time.sleep(_LOOK_SECONDS)
            for index, (child, process) in enumerate(self._running):
                if process.poll() is not None and not self._signals:
                    log.warning("The %s ended (%d), and restarts", child.name, process.returncode)
                    _kill_group(process)
                    time.sleep(_RESTART_SECONDS)
                    self._running[index] = (child, self._start(child))

    def _start(self, child: Child) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", *child.arguments],
            env=os.environ | {f"{PREFIX}DATA_DIR": str(self._settings.data_dir)},
            stdin=subprocess.DEVNULL,
            pass_fds=child.descriptors,
            start_new_session=True,  # Ctrl-C is for the supervisor, which passes it on in order
            preexec_fn=partial(end_with_parent, signal.SIGTERM),
        )

    def _stop(self, processes: Sequence[subprocess.Popen[bytes]]) -> None:
        """Let the children finish what they are doing. A second signal hurries them."""
        self._ask_to_end(processes, self._settings.drain_seconds + _LAST_WORDS_SECONDS, 1)
        if self._signals > 1:
            self._ask_to_end(processes, _LAST_WORDS_SECONDS, 2)
        for process in processes:
            _kill_group(process)
            process.wait()

    def _ask_to_end(
        self, processes: Sequence[subprocess.Popen[bytes]], seconds: float, signals: int
    ) -> None:
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + seconds
        while self._signals <= signals and time.monotonic() < deadline:
            if all(process.poll() is not None for process in processes):
                return
            time.sleep(_LOOK_SECONDS)

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
