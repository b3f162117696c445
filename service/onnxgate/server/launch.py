"""Open a registry for a command, and run the API alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DatabaseError

from onnxgate.domain.allow_list import AllowList
from onnxgate.domain.auth import is_loopback
from onnxgate.domain.errors import Invalid, Unavailable
from onnxgate.lifetime import finish_loading
from onnxgate.logs import configure_logging
from onnxgate.registry import Registry
from onnxgate.registry.auth.tokens import tokens_are_on
from onnxgate.server.sockets import bind, listen
from onnxgate.settings import Settings
from onnxgate.store import disk, schema


@contextmanager
def open_registry(settings: Settings, *, migrate: bool) -> Iterator[Registry]:
    """The registry at this release's schema, for a command that works on it directly."""
    AllowList.parse(settings.allowed_destinations)  # a mistake in it should stop the start
    with connect_registry(settings) as registry:
        registry.notifier.require_known_kind()
        if migrate:
            schema.migrate(registry.database)
            registry.notifier.install()
            disk.keep_ballast(settings)
        else:
            schema.require_current(registry.database)
        yield registry


@contextmanager
def connect_registry(settings: Settings) -> Iterator[Registry]:
    """The registry as it is, whatever its schema. A command's queries may take any time."""
    configure_logging(settings)
    registry = Registry(settings.model_copy(update={"database_timeout_seconds": math.inf}))
    try:
        yield registry
    except DatabaseError as error:
        cause = " ".join(str(error.orig).split())
        raise Unavailable("database_unavailable", f"Cannot use the database: {cause}") from None
    finally:
        registry.database.engine.dispose()


def api(settings: Settings, host: str, port: int, processes: int) -> None:
    from onnxgate.registry.publishing.signing_keys import load_key
    from onnxgate.server.app import create_app  # `migrate` and `worker` need no Flask
    from onnxgate.server.http import serve_http

    with open_registry(settings, migrate=False) as registry:
        require_tokens_if_needed(registry, host)
        load_key(registry)  # a mistake in it should stop the start
    listener = listen(bind(host, port))
    app = create_app(Registry(settings))
    finish_loading()
    serve_http(app, settings, listener, processes)


def require_tokens_if_needed(registry: Registry, host: str) -> None:
    has_tokens = tokens_are_on(registry)
    if not has_tokens and not is_loopback(host):
        raise Invalid(
            "tokens_required",
            f"A server with no tokens binds to loopback only, and {host} is not. Create one first: "
            f"onnxgate token create NAME --role admin --data-dir {registry.settings.data_dir}",
        )
    if (policy := registry.default_policy) and policy.needs_approvals and not has_tokens:
        raise Invalid("tokens_required", "The default policy has approvals, which need tokens.")
