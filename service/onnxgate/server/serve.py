"""`onnxgate serve`: a whole registry on one machine."""

from collections.abc import Callable
from functools import partial

from onnxgate.domain.auth import is_loopback
from onnxgate.domain.base import build_validators
from onnxgate.logs import configure_logging
from onnxgate.registry import Registry
from onnxgate.registry.publishing.signing_keys import load_key
from onnxgate.server.launch import open_registry, require_tokens_if_needed
from onnxgate.server.sockets import bind, listen, url_of
from onnxgate.server.supervisor import Child, Supervisor
from onnxgate.settings import Settings


def serve(
    settings: Settings,
    host: str,
    port: int,
    processes: int,
    workers: int,
    work: Callable[[Settings], object],
) -> None:
    """`work` is a worker's main function, which the web processes must never import."""
    configure_logging(settings)
    # Bind first, so that we don't migrate while another server still runs on this port. An
    # address other than loopback is bound later, once we know that there are tokens.
    loopback = bind(host, port) if is_loopback(host) else None
    if loopback and settings.public_url is None:
        settings = settings.model_copy(update={"public_url": url_of(loopback)})

    with Supervisor(settings) as supervisor:
        with supervisor.in_background(
            Child("migration", partial(_migrate_and_check, settings, host))
        ):
            from onnxgate.server.app import create_app  # the slow imports
            from onnxgate.server.http import serve_http

            build_validators()
        app = create_app(Registry(settings))
        listener = listen(loopback or bind(host, port))

        def work_without_the_port() -> None:
            listener.close()  # a worker that outlives us must not hold the port
            work(settings)

        api = Child("API", partial(serve_http, app, settings, listener, processes))
        supervisor.run([api, *[Child("worker", work_without_the_port)] * workers])


def _migrate_and_check(settings: Settings, host: str) -> None:
    with open_registry(settings, migrate=True) as registry:
        require_tokens_if_needed(registry, host)
        load_key(registry, only_machine=True)  # in this fork, so that no worker inherits it
