"""What `serve`, `migrate`, `api` and `worker` do."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from onnxgate.domain.access import is_loopback
from onnxgate.domain.destinations import AllowList
from onnxgate.domain.errors import Invalid, Unavailable
from onnxgate.logs import configure_logging
from onnxgate.registry import Registry
from onnxgate.registry.tokens import tokens_are_on
from onnxgate.server.supervisor import WORKER, Child, Supervisor
from onnxgate.settings import PREFIX, Settings
from onnxgate.store import schema

log = logging.getLogger(__name__)


@contextmanager
def opened(settings: Settings, *, migrate: bool) -> Iterator[Registry]:
    """The registry at this release's schema, for a command that works on it directly."""
    AllowList.parse(settings.allowed_destinations)  # a mistake in it should stop the start
    with connected(settings) as registry:
        if migrate:
            schema.migrate(registry.database)
            registry.doorbell.install()
        else:
            schema.require_current(registry.database)
        yield registry


@contextmanager
def connected(settings: Settings) -> Iterator[Registry]:
    """The registry as it is, whatever its schema."""
    configure_logging(settings)
    registry = Registry(settings)
    try:
        yield registry
    except OperationalError as error:
        cause = " ".join(str(error.orig).split())
        raise Unavailable("database_unavailable", f"Cannot use the database: {cause}") from None
    finally:
        registry.database.engine.dispose()


def serve(settings: Settings, host: str, port: int, workers: int, processes: int) -> None:
    with opened(settings, migrate=True) as registry:
        listener = _listen(registry, host, port)
    if is_loopback(host) and settings.public_url is None:
        os.environ[f"{PREFIX}PUBLIC_URL"] = _url(listener)
    descriptor = listener.fileno()
    api = Child("API", ["onnxgate.server.http", str(descriptor), str(processes)], [descriptor])
    Supervisor(settings, [api, *[WORKER] * workers]).run()


def api(settings: Settings, host: str, port: int, processes: int) -> None:
    from onnxgate.server.http import HttpServer  # `serve` and `worker` need no Flask

    with opened(settings, migrate=False) as registry:
        listener = _listen(registry, host, port)
    HttpServer(settings, listener, processes).run()


def _listen(registry: Registry, host: str, port: int) -> socket.socket:
    closed = tokens_are_on(registry)
    if not closed and not is_loopback(host):
        raise Invalid(
            "tokens_required",
            f"A server with no tokens binds to loopback only, and {host} is not. Make one first: "
            f"onnxgate token create NAME --role admin --data-dir {registry.settings.data_dir}",
        )
    if (policy := registry.default_policy) and policy.needs_approvals and not closed:
        raise Invalid("tokens_required", "The default policy has approvals, which need tokens.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable("cannot_listen", f"Cannot listen on {host}:{port}: {error}") from None
    log.info("Serving on %s", _url(listener))
    return listener


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
