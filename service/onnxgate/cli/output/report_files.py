"""A report as JUnit XML and as Markdown, for CI systems."""

import re
from pathlib import Path
from xml.etree import ElementTree

from onnxgate.cli.output.catalog import report_headline
from onnxgate.cli.output.console import printable
from onnxgate.cli.output.evaluation import METRIC_HEADERS, metric_rows
from onnxgate.domain.reports import ReportView

_JUNIT_ELEMENTS = {"fail": "failure", "error": "error", "skip": "skipped"}
_JUNIT_COUNTS = {"fail": "failures", "error": "errors", "skip": "skipped"}


def write_report(report: ReportView, *, junit: Path | None, markdown: Path | None) -> None:
    for path, render in ((junit, as_junit), (markdown, as_markdown)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(report), encoding="utf-8")


def as_junit(report: ReportView) -> str:
    name = f"{report.model}:{report.version}"
    outcomes: list[str] = [check.outcome for check in report.checks]
    counts = {key: str(outcomes.count(outcome)) for outcome, key in _JUNIT_COUNTS.items()}
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=name, tests=str(len(outcomes)))
    for check in report.checks:
        message = printable(check.message)
        group = f"{name}.{check.graph}" if check.graph else name
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=printable(check.name)
        )
        if element := _JUNIT_ELEMENTS.get(check.outcome):
            ElementTree.SubElement(case, element, message=message).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = f"{check.outcome}: {message}"
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True) + "\n"


def as_markdown(report: ReportView) -> str:
    rows = [
        f"| {_cell(f'`{check.name}`')} | {check.outcome} | {_cell(check.message)} |"
        for check in report.checks
    ]
    basis = (
        f"Digest `{report.digest}`, golden revision {report.golden_revision or 'none'}, "
        f"policy revision {report.policy_revision or 'none'}."
    )
    head = [
        f"### {_escaped(report_headline(report))}",
        "",
        *_metric_table(report),
        "| Check | Outcome | Finding |",
        "|---|---|---|",
    ]
    return "\n".join([*head, *rows, "", basis, ""])


def _metric_table(report: ReportView) -> list[str]:
    rows = [f"| {' | '.join(map(_cell, row))} |" for row in metric_rows(report.checks)]
    head = [f"| {' | '.join(METRIC_HEADERS)} |", "|---" * len(METRIC_HEADERS) + "|"]
    return [*head, *rows, ""] if rows else []


def _cell(message: str) -> str:
    """Names in backticks stay code. Everything else is escaped."""
    parts = re.split(r"(`[^`|\\]+`)", printable(message))
    return "".join(part if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$@])", r"\\\1", text)
