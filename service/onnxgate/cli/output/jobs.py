"""Print the outcome of a job, an export or an import from MLflow."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxgate.cli.output.catalog import print_checks
from onnxgate.cli.output.console import print_json, print_line, print_stderr
from onnxgate.cli.output.explanation import print_explanation
from onnxgate.domain.errors import GATE_CODES, counted

if TYPE_CHECKING:
    from onnxgate.client.mlflow_import import ImportEntry
    from onnxgate.domain.exports import ExportView
    from onnxgate.domain.jobs import JobView
    from onnxgate.domain.publishing import Publication
    from onnxgate.domain.reports import ReportView

_VERDICTS = {
    "passed": "passed the gate:",
    "failed": "failed the gate:",
    "error": "could not be checked:",
}


def print_job(job: "JobView", report: "ReportView | None", as_json: bool) -> None:
    if as_json:
        details = {"report": report.model_dump(mode="json") if report else None}
        print_json(job.model_dump(mode="json") | details)
    elif job.ended:
        _print_ended_job(job, report)
    else:
        print_line(f"Job {job.id} is {job.state}.")


def print_export(export: "ExportView", saved_as: Path | None) -> None:
    outcome = "passed" if saved_as else "did not pass"
    version = f"{export.model}:{export.version}"
    print_line(f"The {export.format} export of {version} {outcome} its checks:")
    print_checks(export.checks)
    if saved_as:
        print_line(f"Saved as {saved_as}.")


def print_import_entry(entry: "ImportEntry") -> None:
    target = f" -> {entry.target}" if entry.target else ""
    print_line(f"{entry.outcome:<9}  {entry.source}{target}  {entry.detail}".rstrip())


def print_import_totals(counts: Counter[str]) -> None:
    totals = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    print_line(f"{totals or 'MLflow has no models'}.")


def _print_ended_job(job: "JobView", report: "ReportView | None") -> None:
    from onnxgate.domain.job_kinds import JOB_KINDS

    if job.kind in JOB_KINDS and JOB_KINDS[job.kind].stores_upload and job.source_version:
        print_line(f"Stored as {job.model}:{job.source_version}.")
    if reference := job.result.get("reference"):
        _print_reference(reference)
    if goldens := job.result.get("goldens"):
        for graph, outcome in goldens.get("graphs", {"": goldens}).items():
            _print_goldens(outcome, f" for `{graph}`" if graph else "")
    for note in job.result.get("notes", ()):
        print_line(note)
    for warning in job.result.get("warnings", ()):
        print_stderr(f"Warning: {warning}")
    if explanation := job.result.get("explanation"):
        from onnxgate.domain.compatibility import read_answer
        from onnxgate.domain.explanation import Explanation

        print_explanation(read_answer(Explanation, explanation))
    if report and (not job.error or job.error.code in GATE_CODES):
        same = job.version == job.source_version
        edited = "" if same else f", edited from version {job.source_version},"
        verdict = _VERDICTS.get(job.verdict or "error", f"is {job.verdict}:")
        print_line(f"{job.model}:{job.version}{edited} {verdict}")
        print_checks(report.checks)
    if job.error:
        print_stderr(f"Error: {job.error.detail}")
    elif job.state != "done":
        print_stderr(f"The job was {job.state}.")
    elif job.publication:
        _print_publication(job, job.publication)


def _print_reference(reference: dict[str, Any]) -> None:
    state = "is stored" if reference["changed"] else "was stored already"
    print_line(f"The reference {state} ({counted(reference['cases'], 'case')}).")
    for note in reference["notes"] if reference["changed"] else ():
        print_line(f"  {note}")


def _print_goldens(goldens: dict[str, Any], for_graph: str) -> None:
    state = "is new" if goldens["changed"] else "already has these cases"
    cases = counted(goldens["cases"], "case")
    print_line(f"Golden revision {goldens['revision']}{for_graph} {state} ({cases}).")
    for note in goldens["notes"]:
        print_line(f"  {note}")
    for output, distance in goldens["moved"].items():
        change = (
            "changed in type, shape or non-finite values"
            if distance is None
            else f"changed by {distance:.3g}"
        )
        print_line(f"  `{output}` {change}.")


def _print_publication(job: "JobView", publication: "Publication") -> None:
    target = f"{job.model}@{publication.alias}"
    if publication.state == "published":
        print_line(f"Published: {target} is version {job.version}.")
        return
    if publication.state == "awaiting_approval":
        print_line(f"{target} will move once it is approved.")
    elif publication.state == "refused":
        print_line(f"Not published: {target} is unchanged.")
    else:  # a state of a newer server
        print_line(f"The publication at {target} is {publication.state}.")
    for reason in publication.reasons:
        if not reason.code.startswith("check_"):  # the report above shows those
            print_line(f"  - {reason.detail}")
