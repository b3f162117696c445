"""The worker's side of the sandbox."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.errors import Problem, byte_size
from onnxgate.settings import Settings
from onnxgate_workers.engine.calls import Call, RequestT, ResultT, WorkerConfig
from onnxgate_workers.engine.landlock import can_deny_reading
from onnxgate_workers.sandbox.protocol import (
    MAX_MESSAGE_BYTES,
    REQUEST_FILE,
    RESULT_FILE,
    Launch,
    Message,
)

_INHERITED_VARIABLES = (
    "PATH",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "CUDA_VISIBLE_DEVICES",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)
ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Loading weights is mostly page faults, which huge pages avoid. With a fixed threshold, the
    # parser's copy of a large weight goes back to the system as soon as it is freed.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=8388608"
    ":glibc.malloc.trim_threshold=16777216",
    "PYTHONHASHSEED": "0",  # so that libraries which iterate over sets repeat their results
}
_KILLED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM)
_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class SandboxFailure(Problem):
    """The child crashed or hit a limit. `stage` is what it was doing."""

    def __init__(self, code: str, what: str, stage: str) -> None:
        super().__init__(code, f"{what} Its last stage was: {stage}.")
        self.what = what
        self.stage = stage


class Interrupted(Exception):
    """The call was ended from outside, and says nothing of the model."""


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._config = WorkerConfig(
            limits=settings.limits,
            threads=settings.job_threads,
            custom_op_dir=settings.custom_op_dir,
            job_seconds=settings.job_seconds,
        )
        if os.access(key := settings.signing_key_path, os.R_OK) and not can_deny_reading():
            log.warning(
                "Jobs could read %s, because this system has no Landlock (Linux 5.19).", key
            )
        self._lock = threading.Lock()
        self._start()

    def run(
        self,
        call: Call[RequestT, ResultT],
        request: RequestT,
        scratch: Path,
        *,
        progress: Callable[[str], None],
        stop: threading.Event,
        seconds: float | None = None,
    ) -> ResultT:
        folder = scratch / uuid4().hex
        folder.mkdir()
        (folder / REQUEST_FILE).write_bytes(request.model_dump_json(exclude_unset=True).encode())
        launch = Launch(
            entry=call.entry,
            folder=folder,
            config=self._config,
            memory_bytes=self._settings.job_memory_bytes,
            seconds=min(seconds or self._settings.job_seconds, self._settings.job_seconds),
            unreadable=self._settings.signing_key_path,
        )
        stage = "Starting"
        with self._fork(launch) as child:
            for message in _messages(child, launch.seconds, stop):
                if message.done:
                    return call.result.model_validate_json((folder / RESULT_FILE).read_bytes())
                if message.stage is None:
                    raise self._failure(message, stage)
                progress(stage := message.stage)
        what = f"It did not finish within its time limit of {launch.seconds:g} s."
        raise SandboxFailure("time_limit", what, stage)

    def close(self) -> None:
        self._socket.close()
        try:
            self._zygote.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._zygote.kill()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._zygote = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.zygote", str(theirs.fileno())],
                env={name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
                | ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def _fork(self, launch: Launch) -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.sendall(launch.model_dump_json().encode())
        with theirs, self._lock:
            if self._zygote.poll() is not None:
                self._socket.close()
                self._start()
            try:
                socket.send_fds(self._socket, [b"!"], [theirs.fileno()])
            except OSError as error:
                ours.close()
                raise Interrupted(f"The sandbox is gone: {error}.") from None
        return ours

    def _failure(self, message: Message, stage: str) -> Exception:
        if message.code == "memory_limit":
            limit = byte_size(self._settings.job_memory_bytes)
            what = f"It asked for more memory than the {limit} of ONNXGATE_JOB_MEMORY_BYTES."
            return SandboxFailure("memory_limit", what, stage)
        if message.code:
            return Problem(message.code, message.detail)
        status = message.exit_code or 0
        if status in _KILLED_FROM_OUTSIDE:
            return Interrupted(
                "Its child was killed, perhaps because the machine ran out of memory."
            )
        how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return SandboxFailure("model_crashed", f"It crashed its process ({how}).", stage)


def _messages(child: socket.socket, seconds: float, stop: threading.Event) -> Iterator[Message]:
    """The child's messages, until its time is up."""
    deadline = time.monotonic() + seconds
    unread = b""
    while not stop.is_set():
        left = deadline - time.monotonic()
        if select.select([child], [], [], max(0, min(left, _POLL_SECONDS)))[0]:
            try:
                received = child.recv(MAX_MESSAGE_BYTES)
            except ConnectionResetError:
                received = b""
            if not received:
                raise Interrupted("Its sandbox died.")
            *lines, unread = (unread + received).split(b"\n")
            yield from (Message.model_validate_json(line) for line in lines if line)
        if left <= 0:
            return
    raise Interrupted("Its worker was told to stop.")
