"""Print the metrics that the gate computed, and the rows behind them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from onnxgate.cli.output.console import print_line, print_table
from onnxgate.domain.errors import counted

if TYPE_CHECKING:
    from onnxgate.domain.reports import CheckResult

METRIC_HEADERS = ("Outcome", "Output", "Metric", "Slice", "Rows", "Value", "Baseline")
_WORST_SLICES = 3
_FIRST_ROWS = 5
_ROW_KEYS = ("label", "answer", "baseline", "expected", "found", "paired")


def print_evaluation(checks: "Sequence[CheckResult]") -> None:
    """Each metric with its worst slices, and the first wrong rows of each output that fails."""
    if rows := list(metric_rows(checks)):
        print_table(METRIC_HEADERS, rows, indent=2)
        print_line()
    shown: list[object] = []  # a classifier's label and its scores have the same wrong rows
    for output, figures in _regression_details(checks).get("outputs", {}).items():
        if not figures["passed"] and (wrong := _wrong_rows(figures)) and wrong not in shown:
            shown.append(wrong)
            _print_rows(output, wrong, _FIRST_ROWS)
            print_line()


def print_wrong_rows(checks: "Sequence[CheckResult]") -> None:
    outputs = _regression_details(checks).get("outputs", {})
    wrong = {name: rows for name, each in outputs.items() if (rows := _wrong_rows(each))}
    for output, rows in wrong.items():
        _print_rows(output, rows, len(rows))
    if not wrong:
        print_line("The report lists no wrong rows.")


def metric_rows(checks: "Sequence[CheckResult]") -> Iterator[tuple[str, ...]]:
    from onnxgate.domain.evaluation import format_metric
    from onnxgate.domain.metric_results import sliced_metrics

    for whole, slices in sliced_metrics(_regression_details(checks)["evaluation"]):
        for entry in (whole, *slices[:_WORST_SLICES]):
            yield (
                *(entry.outcome, entry.output, entry.metric),
                entry.slice or "all",
                f"{entry.rows:,}",
                "undefined" if entry.value is None else format_metric(entry.value),
                "" if entry.baseline is None else format_metric(entry.baseline),
            )


def _wrong_rows(figures: dict[str, Any]) -> list[dict[str, Any]]:
    """For a detector, the images that have a box with no pair."""
    return list(figures.get("wrong_rows") or figures.get("unpaired_cases", []))


def _print_rows(output: str, rows: Sequence[dict[str, Any]], most: int) -> None:
    rest = f" (`onnxgate report --wrong-rows` lists all {len(rows):,})" if len(rows) > most else ""
    print_line(f"  {counted(min(len(rows), most), 'wrong row')} of `{output}`{rest}:")
    for row in rows[:most]:
        others = (f"{key} {row[key]}" for key in _ROW_KEYS if row.get(key) is not None)
        print_line(f"    {row['case']}: {', '.join(others)}")


def _regression_details(checks: "Sequence[CheckResult]") -> dict[str, Any]:
    """Of all graphs together. Where there are several, an output's name starts with its graph's."""
    joint: dict[str, Any] = {"outputs": {}, "evaluation": []}
    for check in (check for check in checks if check.name == "regression"):
        graph, details = f"{check.graph}: " if check.graph else "", check.details
        joint["outputs"] |= {
            graph + name: each for name, each in details.get("outputs", {}).items()
        }
        joint["evaluation"] += [
            entry | {"output": graph + entry["output"]} for entry in details.get("evaluation", [])
        ]
    return joint
