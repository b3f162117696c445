"""`onnxgate serve`: a whole registry on one machine."""

import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from onnxgate.domain.access import is_loopback
from onnxgate.domain.base import build_validators
from onnxgate.lifetime import end_with_parent
from onnxgate.logs import configure_logging
from onnxgate.registry import Registry
from onnxgate.server.launch import opened, require_safe_to_open
from onnxgate.server.sockets import listen, url_of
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
    with Supervisor(settings) as supervisor:
        # A fork migrates while we load the application, and keeps the database's files from us.
        with _one_fork() as fork:
            preparing = fork.submit(_prepare, settings, host)
            from onnxgate.server.app import create_app
            from onnxgate.server.http import serve_http

            build_validators()
        preparing.result()

        listener = listen(host, port)
        if is_loopback(host) and settings.public_url is None:
            settings = settings.model_copy(update={"public_url": url_of(listener)})
        app = create_app(Registry(settings))

        def work_without_the_port() -> None:
            listener.close()  # a worker that outlives us must not keep the next server out
            work(settings)

        api = Child("API", partial(serve_http, app, settings, listener, processes))
        supervisor.run([api, *[Child("worker", work_without_the_port)] * workers])


def _one_fork() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("fork"), partial(end_with_parent, signal.SIGKILL))


def _prepare(settings: Settings, host: str) -> None:
    with opened(settings, migrate=True) as registry:
        require_safe_to_open(registry, host)
