"""Print where a difference enters."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from onnxgate.cli.output.console import print_line, print_table
from onnxgate.domain.errors import quoted

if TYPE_CHECKING:
    from onnxgate.domain.explanation import Explanation, Suspect

_SHOWN_SUSPECTS = 10
_FAULTS = {"non_finite": "NaN or inf"}


def print_explanation(explanation: "Explanation") -> None:
    if explanation.version:
        print_line(f"Version {explanation.version} against version {explanation.against}:")
    print_line(explanation.summary)
    if shown := explanation.suspects[:_SHOWN_SUSPECTS]:
        print_line()
        headers = ["Value", "Operator", "Error", "At the outputs", "Node in the control"]
        print_table(headers, map(_row, shown), indent=2)
        if details := list(_details(shown[0])):
            print_line()
            print_line(f"At `{shown[0].value}`:")
            for detail in details:
                print_line(f"  {detail}")
    hidden = len(explanation.suspects) > len(shown)
    if notes := [*(["--json lists more suspects."] if hidden else []), *explanation.notes]:
        print_line()
        for note in notes:
            print_line(note)


def _row(suspect: "Suspect") -> list[str | None]:
    operator, before = suspect.op_type, suspect.control_op_type
    if before and before != operator:
        operator = f"{before}, now {operator}"
    return [
        suspect.value,
        operator + (" (inside)" if suspect.in_subgraph else ""),
        _FAULTS.get(suspect.kind, suspect.kind)
        if suspect.error is None
        else f"{suspect.error:.3g}",
        None if suspect.output_error is None else f"{suspect.output_error:.3g}",
        suspect.control_node,
    ]


def _details(suspect: "Suspect") -> Iterator[str]:
    yield from suspect.changes
    if suspect.unpaired:
        yield f"The error may also enter at {quoted(suspect.unpaired)}, which cannot be paired."
