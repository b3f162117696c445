"""What checks share. Each value is computed once, when a check first needs it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice
from typing import Any

from onnxgate.domain.errors import quoted
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.reports import Outcome
from onnxgate.domain.steps import Effect
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import GateRequest, ModelInput, Workspace
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.engine.goldens.cached_pack import CachedPack
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.checker import checker_fault
from onnxgate_workers.engine.lazy_model import LazyModel, RunResult
from onnxgate_workers.engine.runtime import random_operators

_MAX_SENTENCES = 10


@dataclass(frozen=True)
class Assessment:
    """What a check returns. The gate adds the check's name and applies its severity."""

    outcome: Outcome
    message: str
    details: dict[str, Any] = field(default_factory=dict)


def pass_or_fail(faults: Iterable[str], pass_message: str, **details: Any) -> Assessment:
    """A failure that lists the faults, or a pass if there are none."""
    if message := " ".join(islice(faults, _MAX_SENTENCES)):
        return Assessment("fail", message, details)
    return Assessment("pass", pass_message, details)


class CheckContext:
    """The one argument of every check: the candidate, the policy and the goldens."""

    def __init__(self, request: GateRequest, workspace: Workspace) -> None:
        self.request = request
        self.policy = request.policy
        self.workspace = workspace
        self.candidate = LazyModel(request.candidate, self.policy.runtime, workspace)
        #: The baselines that had to be run, by their numbers.
        self.baseline_runs: dict[int | None, tuple[ModelInput, RunResult]] = {}
        #: What the probes leave to be kept with each control.
        self.kept_files: dict[int, Files] = {}

    @property
    def model(self) -> OnnxModel:
        return self.candidate.model

    def lazy_model(self, version: ModelInput) -> LazyModel:
        """Another version. Loading it frees the session that the candidate's run has left."""
        return LazyModel(version, self.policy.runtime, self.workspace, self.candidate.release)

    @cached_property
    def checker_fault(self) -> str | None:
        return checker_fault(self.model, lambda: self.candidate.path)

    @cached_property
    def candidate_run(self) -> RunResult:
        """The candidate on the golden inputs, or only loaded if there are none."""
        return self.candidate.run(
            self.golden_cases(),
            bounds_of=lambda output: self.tolerance(output).bounds,
            keep_session=True,  # for the probes
        )

    def goldens_error(self, version: ModelInput | None = None) -> str | None:
        """Why the golden inputs cannot be fed to a version, by default the candidate."""
        version = version or self.request.candidate
        names = version.golden_names
        if self.request.goldens is None or names is None:
            return "The model has no golden set, so nothing shows that it works. Upload goldens."
        if not isinstance(names, Pairing):
            return names.detail
        fed = {names.inputs.get(name) for name in self.request.goldens.summary.inputs}
        if missing := [name for name in version.identities.inputs if name not in fed]:
            return (
                f"The goldens have no values for input {quoted(missing)}. Upload goldens for this "
                "version with `replace`."
            )
        return None

    def golden_cases(self, version: ModelInput | None = None) -> Iterator[GoldenCase]:
        """The golden cases in a version's names; none if they cannot be fed to it."""
        return self._read(CachedPack.cases, version or self.request.candidate)

    def expectations(self, version: ModelInput | None = None) -> Iterator[GoldenCase]:
        """The same cases for judging a run, without the inputs that are no column."""
        return self._read(CachedPack.expectations, version or self.request.candidate)

    def as_run(self, cases: Iterator[GoldenCase]) -> Iterator[GoldenCase]:
        """Stored cases, grouped as in `candidate_run`."""
        return cases

    def policy_names(self, output: str) -> list[str]:
        """The names by which a policy may know an output: its own, then the golden set's."""
        return list(dict.fromkeys([output, self._golden_names.get(output, output)]))

    def tolerances(self, output: str) -> list[Tolerance]:
        """Each entry of the policy that an output must meet."""
        names, outputs = self.policy_names(output), self.request.candidate.identities.outputs
        if len(names) > 1 and output in self._golden_outputs:
            # It took the name of another output, whose entry must not replace its own.
            each = (self.policy.tolerances_for([name], outputs) for name in names)
            return [entry for entries in each for entry in entries]
        return self.policy.tolerances_for(names, outputs)

    def tolerance(self, output: str) -> Tolerance:
        """All of an output's entries as one."""
        return reduce(Tolerance.and_also, self.tolerances(output))

    def output_named(self, name: str) -> str:
        """The output that a policy means by this name, which it may have had before a rename."""
        if name in self.request.candidate.identities.outputs:
            return name
        return next((new for new, old in self._golden_names.items() if old == name), name)

    @property
    def renamed_inputs(self) -> dict[str, str]:
        """The golden set's names of inputs → the candidate's."""
        names = self.request.candidate.golden_names
        return names.inputs if isinstance(names, Pairing) else {}

    def proof_tolerance(self, output: str) -> Tolerance:
        """How far an edit that is meant to keep an output may move it from its parent's."""
        policy, parent = self.tolerance(output), self.request.parent
        if policy.nondeterministic and random_operators(self.model.proto):
            return policy
        if parent and parent.effect == Effect.EXACT:
            return Tolerance(rtol=0, atol=0)
        return Tolerance(rtol=policy.rtol, atol=policy.atol)

    def _read(
        self, cases_of: Callable[[CachedPack], Iterator[GoldenCase]], version: ModelInput
    ) -> Iterator[GoldenCase]:
        names = version.golden_names
        if isinstance(names, Pairing) and not self.goldens_error(version):
            yield from self.as_run(case.renamed(names) for case in cases_of(self._pack))

    @cached_property
    def _pack(self) -> CachedPack:
        assert self.request.goldens is not None
        return CachedPack(Content(self.request.goldens.extents))

    @cached_property
    def _golden_names(self) -> dict[str, str]:
        names = self.request.candidate.golden_names
        return names.inverse().outputs if isinstance(names, Pairing) else {}

    @property
    def _golden_outputs(self) -> list[str]:
        return self.request.goldens.summary.outputs if self.request.goldens else []
