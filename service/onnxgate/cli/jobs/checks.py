"""The command `check`: run the gate again, on one version or on every served one."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus, job_exit_status
from onnxgate.cli.jobs.queries import exit_with_job, job_report
from onnxgate.cli.output.catalog import print_checks
from onnxgate.cli.output.console import print_json, print_line, print_stderr, print_table

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.jobs import JobView
    from onnxgate.domain.reports import DryRunReport, ReportView


@dataclass(frozen=True)
class _Outcome:
    aliases: list[str]
    job: "JobView"
    report: "ReportView | DryRunReport | None"


def check(
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help=options.VERSION_HELP)
    ] = None,
    junit: options.JUnit = None,
    markdown: options.Markdown = None,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    as_json: options.Json = False,
    every: Annotated[
        bool, typer.Option("--all", help="Check every version that an alias serves.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Change no status, report or approval.")
    ] = False,
    runtime: Annotated[
        str | None, typer.Option(metavar="POOL", help="Make the dry run on this pool of workers.")
    ] = None,
) -> None:
    """Run the gate on a version again, or on every served version."""
    from onnxgate.cli.output.report_files import write_report

    if every == (version is not None):
        raise typer.BadParameter("Give either a version or --all.")
    if not dry_run:
        options.only_for("--dry-run", runtime=runtime)
    if every or dry_run:
        flags = {"junit": junit, "markdown": markdown, "allow_breaking": allow_breaking}
        options.only_for("one version without --dry-run", publish=publish, **flags)
    if version is None:
        _check_served(dry_run, runtime, as_json)

    with options.open_client() as client:
        model, ref = options.split_version(version)
        job = client.check(
            model,
            ref,
            publish=publish,
            allow_breaking=allow_breaking,
            dry_run=dry_run,
            runtime=runtime,
        )
        report = job_report(client, job)
    if report:
        write_report(report, junit=junit, markdown=markdown)
    if (unstored := _dry_run_report(job)) and not as_json:
        print_line(f"{job.model}:{job.source_version}: {job.verdict} (dry run, pool `{job.pool}`)")
        print_checks(unstored.checks)
    exit_with_job(job, report, as_json)


def _check_served(dry_run: bool, runtime: str | None, as_json: bool) -> NoReturn:
    with options.open_client() as client:
        outcomes = _run_on_served(client, dry_run, runtime)
    statuses = [job_exit_status(outcome.job) for outcome in outcomes]
    if as_json:
        print_json({"items": list(map(_as_json, outcomes)), "next_cursor": None})
    else:
        headers = ["Version", "Aliases", "Pool", "onnxruntime", "Verdict", "Reason"]
        print_table(headers, map(_as_row, outcomes))
        passed = f"{statuses.count(ExitStatus.SUCCESS)} of {len(outcomes)} served versions passed."
        print_line(f"{passed} Nothing was changed." if dry_run else passed)
    raise typer.Exit(min(filter(None, statuses), default=ExitStatus.SUCCESS))


def _run_on_served(client: "Client", dry_run: bool, runtime: str | None) -> list[_Outcome]:
    """All jobs are queued first, so that every worker of a pool takes some."""
    from onnxgate.domain.errors import Problem

    served: dict[tuple[str, int], list[str]] = {}
    for model in client.models():
        for alias, number in sorted(model.aliases.items()):
            served.setdefault((model.name, number), []).append(alias)
    jobs: list[JobView] = []
    try:
        for name, number in served:
            jobs.append(client.check(name, number, dry_run=dry_run, runtime=runtime, wait=False))
        for index, job in enumerate(jobs):
            jobs[index] = client.wait(job)
    except KeyboardInterrupt:
        print_stderr("Cancelling the checks that have not ended.")
        for job in jobs:
            with suppress(Problem):  # it has ended
                client.cancel(job.id)
        raise
    return [
        _Outcome(aliases, job, _dry_run_report(job) or job_report(client, job))
        for aliases, job in zip(served.values(), jobs, strict=True)
    ]


def _dry_run_report(job: "JobView") -> "DryRunReport | None":
    from onnxgate.domain.compatibility import read_answer
    from onnxgate.domain.reports import DRY_RUN_REPORT, DryRunReport

    found = job.result.get(DRY_RUN_REPORT)
    return read_answer(DryRunReport, found) if found else None


def _as_row(outcome: _Outcome) -> list[object]:
    from onnxgate.domain.reports import blocking

    job, report = outcome.job, outcome.report
    reasons = [f"{c.name}: {c.message}" for c in blocking(report.checks)] if report else []
    return [
        f"{job.model}:{job.source_version}",
        ", ".join(outcome.aliases),
        job.pool,
        report and report.runtime.get("onnxruntime"),
        job.verdict or ("error" if job.error else job.state),
        reasons[0] if reasons else job.error and job.error.detail,
    ]


def _as_json(outcome: _Outcome) -> dict[str, Any]:
    report = outcome.report and outcome.report.model_dump(mode="json")
    return outcome.job.model_dump(mode="json") | {"aliases": outcome.aliases, "report": report}
