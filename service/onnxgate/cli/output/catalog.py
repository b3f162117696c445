"""Print a version and its reports."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from onnxgate.cli.output.console import print_line, print_table
from onnxgate.cli.output.evaluation import print_evaluation
from onnxgate.domain.errors import byte_size

if TYPE_CHECKING:
    from onnxgate.domain.approvals import ApprovalView
    from onnxgate.domain.parts import PartView
    from onnxgate.domain.reports import CheckResult, ReportView
    from onnxgate.domain.versions import VersionView


def print_version(
    version: "VersionView", reports: "Sequence[ReportView]", decisions: "Sequence[ApprovalView]"
) -> None:
    print_line(f"{version.model}:{version.version} is {version.display_status}.")
    facts = [
        ("Withdrawn", version.withdrawal_reason),
        *(("Warning", each.detail) for each in version.warnings if not version.withdrawal_reason),
        ("Aliases", ", ".join(version.aliases)),
        ("Origin", version_origin(version)),
        *(("Note", note) for note in version.notes),
        ("Author", version.author),
        ("Created", version.created_at),
        ("Digest", version.digest),
        ("Description", version.description),
        *(("Tag", f"{key}={value}") for key, value in version.tags.items()),
        *(("Metric", f"{name}={value:g}") for name, value in version.metrics.items()),
        *(("Input", f"{port.name}  {port}") for port in version.inputs),
        *(("Output", f"{port.name}  {port}") for port in version.outputs),
        *(fact for graph in version.graphs for fact in _graph_facts(graph)),
        *(("File", f"{file.path}  {byte_size(file.size)}") for file in version.files),
        *(("Decision", f"{each.decision} by {each.actor}  {each.comment}") for each in decisions),
    ]
    print_table(None, (fact for fact in facts if fact[1]), indent=2)
    for report in reports:
        print_line(f"Report {report.id}:")
        print_checks(report.checks)


def _graph_facts(graph: "PartView") -> Iterator[tuple[str, str]]:
    yield "Graph", graph.name
    yield from (("  Input", f"{port.name}  {port}") for port in graph.inputs)
    yield from (("  Output", f"{port.name}  {port}") for port in graph.outputs)


def version_origin(version: "VersionView") -> str:
    if version.parent is None:
        return "Uploaded"
    return f"From {version.parent}: {'; '.join(version.steps_in_words)}"


def print_report(report: "ReportView") -> None:
    print_line(report_headline(report))
    print_checks(report.checks)


def report_headline(report: "ReportView") -> str:
    verdict = report.verdict or "waiting for check services"
    return f"{report.model}:{report.version}: {verdict}" + (" (stale)" if report.stale else "")


def print_checks(checks: "Sequence[CheckResult]") -> None:
    print_evaluation(checks)
    print_table(None, ((check.outcome, check.name, check.message) for check in checks), indent=2)
