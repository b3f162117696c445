"""What the check `probes` reports: its findings, and what it covered."""

from collections.abc import Iterable
from typing import Literal

from onnxgate.domain.base import Record

PROBES_CHECK = "probes"
#: Goldens that are given as `probe:ID` are the input of the finding with that id.
PROBE_PREFIX = "probe:"

FindingKind = Literal["crash", "shape", "non_finite", "mixing", "lost_input", "values"]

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


class Share(Record):
    covered: int
    total: int


class Coverage(Record):
    """The probes that ran on both sides."""

    control: int | None
    """None for a model that was probed alone, and for a local file."""
    probes: int
    values_compared: bool = False
    sizes: dict[str, list[int]] = {}
    """By dynamic dimension."""
    rows: dict[str, Share] = {}
    """By input, the rows of its table that were read, or that are equal in both files."""
    branches: Share | None = None
    complete: bool = True
    """False if the time ran out."""


class ProbeDetails(Record):
    findings: list[Finding] = []
    coverage: list[Coverage] = []
    batch_faults: list[str] = []
    """Why a server must not join requests along the first axis."""
    inherited_from: int | None = None

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == "fail"]
