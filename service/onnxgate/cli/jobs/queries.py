"""List jobs, wait for one, and end a command with its outcome."""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import job_exit_status
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list
from onnxgate.cli.output.jobs import print_job

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.jobs import JobView
    from onnxgate.domain.reports import ReportView


def list_jobs(
    model: options.OptionalModelArgument = None,
    state: Annotated[str | None, typer.Option(help="Such as running or failed.")] = None,
    limit: options.Limit = 20,
    as_json: options.Json = False,
) -> None:
    """List jobs, newest first."""
    with options.open_client() as client:
        jobs = client.jobs(model, state=state, limit=limit)
    print_list(jobs, columns.JOBS, as_json)


def list_workers(as_json: options.Json = False) -> None:
    """List the running workers, with their pool, onnxruntime version and providers."""
    with options.open_client() as client:
        workers = client.workers()
    print_list(workers, columns.WORKERS, as_json)


def wait(job: options.JobArgument, as_json: options.Json = False) -> None:
    """Wait for a job, and print its outcome. The exit status is the job's."""
    with options.open_client() as client:
        view = client.wait(job)
        report = job_report(client, view)
    exit_with_job(view, report, as_json)


def job_report(client: "Client", job: "JobView") -> "ReportView | None":
    from onnxgate.domain.job_kinds import GATE_KINDS

    if job.version is None or job.verdict is None or job.kind not in GATE_KINDS:
        return None
    return client.report(job.model, job.version)


def exit_with_job(job: "JobView", report: "ReportView | None", as_json: bool) -> NoReturn:
    print_job(job, report, as_json)
    raise typer.Exit(job_exit_status(job))
