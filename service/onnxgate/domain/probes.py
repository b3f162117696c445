"""What the check `probes` reports: its findings, and what it covered."""

import shlex
from collections.abc import Iterable
from typing import Literal

from onnxgate.domain.base import Record
from onnxgate.domain.reports import CheckResult

PROBES_CHECK = "probes"
#: Goldens that are given as `probe:ID` are the input of the finding with that id.
PROBE_PREFIX = "probe:"

FindingKind = Literal["crash", "shape", "non_finite", "mixing", "lost_input", "values"]
Precision = Literal["float32", "float16", "quantized"]

_SURGERY = {"replace_node", "insert_node", "remove_node", "set_attribute", "set_initializer"}


def meant_to_change(ops: Iterable[str]) -> bool:
    """Whether steps are meant to compute something else, and not only with less precision."""
    return not _SURGERY.isdisjoint(ops)


class Finding(Record):
    kind: FindingKind
    outcome: Literal["fail", "warn"]
    message: str
    control: int | None = None
    output: str | None = None
    probe: str = ""
    """How the input was made."""
    inputs: dict[str, str] = {}
    """The dtype and shape of each input."""
    control_gave: str = ""
    candidate_gave: str = ""
    id: str | None = None
    """Names the input, which is kept with the control."""
    values_compared: bool = False
    precision: Precision = "float32"
    """With `values_compared`, how strict the comparison was that showed it."""
    found_in: int | None = None
    """The ancestor that showed it, if this version's own probes could not."""

    def golden_advice(self, model: str, graph: str | None = None) -> str:
        if self.id is None:
            return "To keep checking it, add a golden case with such an input."
        option = f" --graph {shlex.quote(graph)}" if graph else ""
        command = f"goldens add {model}:{self.control} {PROBE_PREFIX}{self.id} --append{option}"
        return f"To make this input a golden case, run `onnxgate {command}`."


class Share(Record):
    covered: int
    total: int


class Rows(Share):
    compared: bool
    """Whether the two files' rows were compared, so that those that differ were read first."""


class Coverage(Record):
    """The probes that ran on both sides."""

    control: int | None
    """None for a model that was probed alone, and for a local file."""
    probes: int
    values_compared: bool = False
    precision: Precision = "float32"
    """The lower of the two versions'."""
    sizes: dict[str, list[int]] = {}
    """By dynamic dimension."""
    rows: dict[str, Rows] = {}
    """By input, the rows of its table that were read."""
    branches: Share | None = None
    complete: bool = True
    """False if the time ran out."""

    def would_show(self, finding: Finding) -> bool:
        """Whether these probes were as strict as those that gave the finding."""
        is_as_strict = (
            self.precision == finding.precision and self.values_compared >= finding.values_compared
        )
        return self.complete and (finding.kind == "crash" or is_as_strict)


class ProbeDetails(Record):
    findings: list[Finding] = []
    coverage: list[Coverage] = []
    batch_faults: list[str] = []
    """Why a server must not join requests along the first axis."""
    inherited_from: int | None = None

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == "fail"]


def with_golden_advice(check: CheckResult, model: str) -> CheckResult:
    """A failure of the probes, with the command that takes its input in as a golden case."""
    details = ProbeDetails.model_validate(check.details if check.name == PROBES_CHECK else {})
    if not details.failures or details.inherited_from:
        return check
    advice = details.failures[0].golden_advice(model, check.graph)
    return (
        check
        if advice in check.message
        else check.model_copy(update={"message": f"{check.message} {advice}"})
    )
