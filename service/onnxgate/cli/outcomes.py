"""Tell what came of a job or a refusal, and choose the exit status."""

from dataclasses import asdict
from enum import IntEnum
from typing import TYPE_CHECKING, NoReturn

import typer

from onnxgate.cli.output import complain, print_json, say, table
from onnxgate.domain.errors import GATE_CODES, Problem, counted

if TYPE_CHECKING:
    from collections.abc import Sequence

    from onnxgate.client import Client
    from onnxgate.domain.jobs import JobView
    from onnxgate.domain.reports import CheckResult, ReportView

_USAGE_CODES = ("no_file", "invalid_name", "invalid_alias", "invalid_request", "invalid_url")
_VERDICTS = {
    "passed": "passed the gate:",
    "failed": "failed the gate:",
    "error": "could not be checked:",
}


class Exit(IntEnum):
    DONE = 0
    GATE_SAID_NO = 1
    USAGE = 2
    OTHER = 3
    AWAITING_APPROVAL = 4


def report_problem(problem: Problem, *, as_json: bool = False) -> Exit:
    from onnxgate.domain.publishing import awaits_only_approval

    if as_json:
        reasons = [asdict(reason) for reason in problem.reasons]
        print_json({"code": problem.code, "detail": problem.detail, "reasons": reasons})
    if problem.code == "publication_refused":
        complain("Not published:")
        for reason in problem.reasons:
            complain(f"  - {reason.detail}")
        return (
            Exit.AWAITING_APPROVAL if awaits_only_approval(problem.reasons) else Exit.GATE_SAID_NO
        )
    complain(f"Error: {problem.detail}")
    if problem.code in GATE_CODES:
        return Exit.GATE_SAID_NO
    return Exit.USAGE if problem.code in _USAGE_CODES else Exit.OTHER


def report_of(client: "Client", job: "JobView") -> "ReportView | None":
    if job.version is None or job.verdict is None or job.kind == "export":
        return None
    return client.report(job.model, job.version)


def end_with(job: "JobView", report: "ReportView | None", *, as_json: bool) -> NoReturn:
    if as_json:
        details = {"report": report.model_dump(mode="json") if report else None}
        print_json(job.model_dump(mode="json") | details)
    else:
        _tell(job, report)
    raise typer.Exit(exit_status(job))


def exit_status(job: "JobView") -> Exit:
    if job.error:
        return Exit.GATE_SAID_NO if job.error.code in GATE_CODES else Exit.OTHER
    if job.state == "cancelled" or job.verdict == "error":
        return Exit.OTHER
    publication = job.publication.state if job.publication else None
    if job.verdict == "failed" or publication == "refused":
        return Exit.GATE_SAID_NO
    return Exit.AWAITING_APPROVAL if publication == "awaiting_approval" else Exit.DONE


def show_checks(checks: "Sequence[CheckResult]") -> None:
    table(None, ((check.outcome, check.name, check.message) for check in checks), indent=2)


def _tell(job: "JobView", report: "ReportView | None") -> None:
    if not job.ended:
        say(f"Job {job.id} is {job.state}.")
        return
    if job.kind == "upload" and job.source_version:
        say(f"Stored as {job.model}:{job.source_version}.")
    if goldens := job.result.get("goldens"):
        state = "is new" if goldens["changed"] else "holds these cases already"
        say(f"Golden revision {goldens['revision']} {state} ({counted(goldens['cases'], 'case')}).")
        for note in goldens["notes"] if goldens["changed"] else ():
            say(f"  {note}")
        for output, distance in goldens["moved"].items():
            say(
                f"  `{output}` "
                + ("changed form." if distance is None else f"moved {distance:.3g}.")
            )
    if report and (not job.error or job.error.code in GATE_CODES):
        same = job.version == job.source_version
        edited = "" if same else f", edited from version {job.source_version},"
        say(f"{job.model}:{job.version}{edited} {_VERDICTS[job.verdict or 'error']}")
        show_checks(report.checks)
    if job.error:
        complain(f"Error: {job.error.detail}")
    elif job.state == "cancelled":
        complain("The job was cancelled.")
    elif job.publication:
        _tell_publication(job)


def _tell_publication(job: "JobView") -> None:
    assert job.publication is not None
    target = f"{job.model}@{job.publication.alias}"
    if job.publication.state == "published":
        say(f"Published: {target} is version {job.version}.")
        return
    waits = job.publication.state == "awaiting_approval"
    say(f"{target} will move once it is approved." if waits else f"Not published: {target} stays.")
    for reason in job.publication.reasons:
        if not reason.code.startswith("check_"):  # the report has just told those
            say(f"  - {reason.detail}")
