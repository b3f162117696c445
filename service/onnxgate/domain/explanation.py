"""Where the difference between two versions enters the network.

An error is relative: the norm of the difference over the norm of the control's value. For integers
and text it is the share of entries that differ. It is null if it has no finite size.
"""

import shlex
from collections.abc import Iterable
from typing import Literal

from onnxgate.domain.base import Label, Record, VersionNumber
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.parts import GraphChoice
from onnxgate.domain.probes import PROBES_CHECK
from onnxgate.domain.reports import CheckResult

SuspectKind = Literal["values", "non_finite", "shape", "crash"]
_HINT = " To find where the difference enters, run"


class ExplainRequest(GraphChoice):
    against: VersionNumber | Label | None = None
    """A version's number or alias. By default, the control of the check `probes`."""


class Suspect(Record):
    """A value that differs even when its node is given the control's inputs."""

    value: str
    node: str
    """Empty if the node has no name."""
    op_type: str
    kind: Extensible[SuspectKind]
    error: float | None
    """The error that enters here."""
    output_error: float | None
    """The error that this value alone causes in the control's outputs, if it can be measured."""
    control_value: str | None
    control_node: str | None
    control_op_type: str | None = None
    """For a quantized layer, this is the layer's operator, and `op_type` that of its last node."""
    case: str
    """The case in which the error is largest."""
    in_subgraph: bool = False
    """Whether the cause is inside the node's subgraphs or function, where nothing is compared."""
    unpaired: list[str] = []
    """Values that lead to this one and have no counterpart. The cause may be at any of them."""
    changes: list[str] = []
    """How the nodes concerned differ between the two files."""


class ValueDifference(Record):
    value: str
    op_type: str
    position: int
    """Its node's place in the candidate's sorted graph."""
    error: float | None
    """All the error that has built up until here."""
    entering_error: float | None


class Explanation(Record):
    """All names are the candidate's, unless a field says otherwise."""

    version: int | None
    against: int | None
    """The control's number. Local files have none."""
    summary: str
    suspects: list[Suspect]
    """The worst first."""
    outputs: dict[str, float | None]
    """Each output's largest error in any case."""
    values: list[ValueDifference]
    """The error along the network, in graph order. Of a large graph, the largest in each range."""
    cases: int
    traced_cases: list[str]
    """The cases in which the values inside were compared."""
    notes: list[str]


def with_explain_command(
    checks: Iterable[CheckResult], arguments: str, *, is_edit: bool = True
) -> list[CheckResult]:
    """The checks, with the command to run in each one that measured a difference and failed.

    An upload that fails only on its metrics is a retrain, which differs in every layer.
    """

    def has_difference(check: CheckResult) -> bool:
        if check.name == "regression" and not is_edit:
            outputs = check.details.get("outputs", {}).values()
            return any("worst_cases" in each and not each.get("passed") for each in outputs)
        return check.name in ("regression", PROBES_CHECK) and bool(check.details)

    def message(check: CheckResult) -> str:
        graph = f" --graph {shlex.quote(check.graph)}" if check.graph else ""
        own = check.message.partition(_HINT)[0]  # an inherited result names another version
        return f"{own}{_HINT} `onnxgate explain {arguments}{graph}`."

    return [
        check.model_copy(update={"message": message(check)})
        if check.outcome == "fail" and has_difference(check)
        else check
        for check in checks
    ]
