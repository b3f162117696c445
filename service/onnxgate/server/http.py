"""Serve the application with gunicorn."""

import logging
import os
import resource
import socket
from contextlib import suppress
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from onnxgate.lifetime import block_signals, unblock_signals
from onnxgate.server.web_worker import WebWorker
from onnxgate.settings import Settings

_WANTED_FILES = 20_000


def serve_http(app: Flask, settings: Settings, listener: socket.socket, processes: int) -> None:
    """The processes are forks, so `app` must not have connected to a database yet."""
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes,
        "worker_class": WebWorker,
        "worker_connections": _raise_file_limit() // 2,  # the rest is for blobs and databases
        "threads": settings.api_threads,
        "graceful_timeout": max(1, round(settings.drain_seconds)),
        "keepalive": 30,
        "limit_request_line": 8190,
        "control_socket_disable": True,
        "logger_class": _OurLogger,
        "proc_name": "onnxgate api",
        # A process that missed the signal to stop would be waited for until `graceful_timeout`.
        "pre_fork": lambda _arbiter, _worker: block_signals(),
        "post_worker_init": lambda _worker: unblock_signals(),
    }
    os.register_at_fork(after_in_parent=unblock_signals)  # gunicorn has no hook for the parent
    _Gunicorn(app, options, settings).run()


def _raise_file_limit() -> int:
    """Many systems start a process with 1,024 open files, and let it ask for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft


class _OurLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's messages through our handler, so that they have our format."""

    def setup(self, cfg: object) -> None:
        self.error_log.propagate = True
        self.loglevel = logging.WARNING


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, options: dict[str, Any], settings: Settings) -> None:
        self._app, self._options = app, options
        self.settings = settings
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app
