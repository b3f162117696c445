"""The limited child: take the limits, make one engine call, and write its result."""

import logging
import os
import resource
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from typing import get_type_hints

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem, is_disk_full
from onnxgate.lifetime import end_with_parent
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.landlock import deny_reading
from onnxgate_workers.sandbox.protocol import REQUEST_FILE, RESULT_FILE, Launch, Message

_MAX_DETAIL_LENGTH = 8000
_ALARM_MARGIN_SECONDS = 5

log = logging.getLogger(__name__)


def engine_function(entry: str) -> Callable[[Record, Workspace], Record]:
    module, _, name = entry.partition(":")
    home = import_module(f"onnxgate_workers.engine.{module}")
    function: Callable[[Record, Workspace], Record] = getattr(home, name)
    return function


def run(launch: Launch, worker: socket.socket) -> None:
    def report_stage(stage: str) -> None:
        worker.sendall(Message(stage=_printable(stage, 200)).line())

    try:
        _apply_limits(launch)
        function = engine_function(launch.entry)
        kind: type[Record] = get_type_hints(function)["request"]
        request = kind.model_validate_json((launch.folder / REQUEST_FILE).read_bytes())
        result = function(request, Workspace(launch.folder, launch.config, report_stage))
        (launch.folder / RESULT_FILE).write_bytes(result.model_dump_json().encode())
        ending = Message(done=True)
    except Exception as error:
        code, detail = _explain(error)
        ending = Message(code=code, detail=_printable(detail, _MAX_DETAIL_LENGTH))
    worker.sendall(ending.line())


def _apply_limits(launch: Launch) -> None:
    os.setsid()
    end_with_parent(signal.SIGKILL)
    # The worker keeps the time. The alarm ends the child even if the worker is frozen.
    signal.alarm(int(launch.seconds) + _ALARM_MARGIN_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform != "darwin":  # macOS refuses this limit
        _limit_memory(launch.memory_bytes)
    if os.access(launch.unreadable, os.R_OK):
        deny_reading(launch.unreadable)
    empty = launch.folder / "cwd"
    empty.mkdir()
    os.chdir(empty)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(launch.folder)


def _limit_memory(size: int) -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    limit = size if ceiling == resource.RLIM_INFINITY else min(size, ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, Problem):
        return error.code, error.detail
    if isinstance(error, MemoryError):
        return "memory_limit", ""
    if is_disk_full(error):
        return "disk_full", "The worker's disk is full. Free some space, and try again."
    log.error("Internal error in the engine", exc_info=error)
    return "internal_error", f"Internal error in the engine: {type(error).__name__}: {error}"


def _printable(text: str, max_length: int) -> str:
    """Text that JSON and a database can hold, whatever names from a file are in it."""
    return text[:max_length].replace("\0", "\\0").encode(errors="backslashreplace").decode()
