"""The limits for serving: Flask on gunicorn, with one route that sends a file or reads a row."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Flask, send_file
from sqlalchemy import create_engine, text

from tests.support.servers import Process, answers, free_port


def application(path: str) -> Flask:
    app, engine = Flask(__name__), create_engine(f"sqlite:///{path}", pool_size=32)

    def read_row() -> dict[str, int]:
        with engine.connect() as connection:
            query = text("SELECT version FROM aliases WHERE name = :name")
            return {"version": connection.scalar(query, {"name": "production"})}

    app.add_url_rule("/ready", "ready", lambda: "")
    app.add_url_rule("/file", "file", lambda: send_file(path))
    app.add_url_rule("/row", "row", read_row)
    return app


@contextmanager
def bare_server(path: Path, log: Path, *options: str) -> Iterator[str]:
    """Give its URL. `path` is the file to send, or a registry's SQLite file."""
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--bind", address]
    with Process([*command, *options, f"{__name__}:application({str(path)!r})"], log) as server:
        server.until(lambda: answers(f"http://{address}/ready"), "the bare server")
        yield f"http://{address}"
