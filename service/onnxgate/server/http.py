"""Serve the application with gunicorn."""

import gc
import logging
import os
import select
import socket
import sys
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from onnxgate.logs import configure_logging
from onnxgate.registry import Registry
from onnxgate.server.app import create_app
from onnxgate.settings import Settings, load_settings


class _OurLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's messages through our handler, so that they have our format."""

    def setup(self, cfg: object) -> None:
        self.error_log.propagate = True
        self.loglevel = logging.WARNING


class HttpServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, listener: socket.socket, processes: int) -> None:
        self._settings = settings
        self._options: dict[str, Any] = {
            "bind": f"fd://{listener.detach()}",
            "workers": processes,
            "worker_class": "gthread",
            "threads": settings.api_threads,
            "preload_app": True,  # safe: nothing connects to a database before the fork
            "graceful_timeout": max(1, round(settings.drain_seconds)),
            "keepalive": 30,
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "logger_class": _OurLogger,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        app = create_app(Registry(self._settings))
        gc.freeze()
        return app


if __name__ == "__main__":
    descriptor, go_ahead, supervisor, processes = map(int, sys.argv[1:])
    configure_logging(settings := load_settings())
    server = HttpServer(settings, socket.socket(fileno=descriptor), processes)
    server.wsgi()  # builds the application, which needs no database yet
    select.select([go_ahead], [], [])  # left unread, so that a restart need not wait
    if os.getppid() == supervisor:  # its death also ends the wait
        server.run()
