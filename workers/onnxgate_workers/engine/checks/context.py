"""What checks share. Each fact is worked out once, when a check first asks for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from onnxgate.domain.errors import quoted
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.reports import Outcome
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import GateRequest, ModelInput, Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.checker import checker_fault
from onnxgate_workers.engine.lazy_model import LazyModel, RunResult

_MOST_SENTENCES = 10


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    message: str
    details: dict[str, Any] = field(default_factory=dict)


def judged(faults: Iterable[str], passed: str, **details: Any) -> Finding:
    """A failure that tells the faults, or a pass if there are none."""
    message = " ".join(islice(faults, _MOST_SENTENCES))
    return Finding("fail", message, details) if message else Finding("pass", passed, details)


class Gate:
    def __init__(self, request: GateRequest, workspace: Workspace) -> None:
        self.request = request
        self.policy = request.policy
        self.workspace = workspace
        self.candidate = self.loadable(request.candidate)

    @property
    def model(self) -> OnnxModel:
        return self.candidate.model

    def loadable(self, subject: ModelInput) -> LazyModel:
        return LazyModel(subject, self.policy.runtime, self.workspace)

    @cached_property
    def checker_fault(self) -> str | None:
        return checker_fault(self.model, lambda: self.candidate.path)

    @cached_property
    def trial(self) -> RunResult:
        """The candidate on the golden inputs, or merely loaded where there are none."""
        return self.candidate.trial(self.golden_cases())

    def why_no_goldens(self, subject: ModelInput | None = None) -> str | None:
        """Why the golden inputs cannot be fed to a version, by default the candidate."""
        subject = subject or self.request.candidate
        names = subject.golden_names
        if self.request.goldens is None or names is None:
            return "The model has no golden set, so nothing shows that it works. Upload goldens."
        if not isinstance(names, Pairing):
            return names.detail
        fed = {names.inputs.get(name) for name in self.request.goldens.summary.inputs}
        if missing := [name for name in subject.identities.inputs if name not in fed]:
            return (
                f"The goldens have no values for input {quoted(missing)}. Upload goldens for this "
                "version with `replace`."
            )
        return None

    def golden_cases(self, subject: ModelInput | None = None) -> Iterator[GoldenCase]:
        """The golden cases in a version's names; none if they cannot be fed to it."""
        subject = subject or self.request.candidate
        goldens, names = self.request.goldens, subject.golden_names
        if goldens and isinstance(names, Pairing) and not self.why_no_goldens(subject):
            yield from (case.renamed(names) for case in read_pack(Content(goldens.extents)))

    def names_of(self, output: str) -> list[str]:
        """The names by which a policy may know an output: its own, then the golden set's."""
        names = self.request.candidate.golden_names
        golden = names.inverse().outputs.get(output) if isinstance(names, Pairing) else None
        taken = self.request.candidate.identities.outputs
        return [output] if golden is None or golden in taken else [output, golden]

    def tolerance(self, output: str) -> Tolerance:
        return self.policy.tolerance_for(self.names_of(output))
