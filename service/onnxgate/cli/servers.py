"""Start a registry: on one machine, or as separate services on many."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output.console import print_line

if TYPE_CHECKING:
    from onnxgate.settings import Settings


Host = Annotated[str, typer.Option(help="Any address other than loopback requires tokens.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
Processes = Annotated[int, typer.Option(min=1, help="Processes that answer requests.")]


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8420,
    data_dir: options.DataDir = None,
    workers: Annotated[int, typer.Option(min=0, help="Jobs that run at once.")] = 2,
    processes: Processes = 2,
) -> None:
    """Run a whole registry on this machine: API, web UI and workers."""
    _begin_loading()
    from onnxgate.server.serve import serve as run
    from onnxgate.settings import load_settings

    run(load_settings(data_dir), host, port, processes, workers, _run_worker)


def migrate(data_dir: options.DataDir = None) -> None:
    """Upgrade the database to this release's schema."""
    from onnxgate.server.launch import open_registry
    from onnxgate.settings import load_settings

    with open_registry(load_settings(data_dir), migrate=True):
        print_line("The database is up to date.")


def api(
    host: Host = "127.0.0.1",
    port: Port = 8420,
    data_dir: options.DataDir = None,
    processes: Processes = 2,
) -> None:
    """Run only the API and the web UI."""
    _begin_loading()
    from onnxgate.server import launch
    from onnxgate.settings import load_settings

    launch.api(load_settings(data_dir), host, port, processes)


def worker(
    data_dir: options.DataDir = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Jobs that run at once.")] = 1,
    runtime: Annotated[
        str, typer.Option(metavar="POOL", help="The pool whose jobs these workers take.")
    ] = "default",
) -> None:
    """Run only workers."""
    _begin_loading()
    from onnxgate.domain.pools import pool_name
    from onnxgate.server.launch import open_registry
    from onnxgate.server.supervisor import Child, Supervisor
    from onnxgate.settings import load_settings

    pool = pool_name(runtime)
    with open_registry(settings := load_settings(data_dir), migrate=False):
        print_line(f"Taking jobs of the pool `{pool}`, {concurrency} at a time.")
    if concurrency > 1:
        with Supervisor(settings) as supervisor:
            supervisor.run([Child("worker", partial(_run_worker, settings, pool))] * concurrency)
    else:
        _run_worker(settings, pool)


def _begin_loading() -> None:
    from onnxgate.lifetime import begin_loading

    begin_loading()


def _run_worker(settings: "Settings", pool: str = "default") -> None:
    from onnxgate_workers.worker.app import run_worker

    run_worker(settings, pool)
