"""Hold an edit against its parent. A failure here means that the edit broke its promise."""

from collections.abc import Callable, Iterable, Iterator

from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.signature import Port
from onnxgate.domain.steps import Effect
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import RUNNING_PARENT, ParentInput
from onnxgate_workers.engine.checks.context import Finding, Gate, judged
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.tally import Tally
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.checker import checker_fault
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.runtime import Unrunnable, random_operators
from onnxgate_workers.engine.steps.probing import case_fits

_GENERATED_CASES = 3


def equivalence(gate: Gate) -> Finding:
    if gate.request.parent is None:
        return Finding("skip", "An upload has no parent to be compared with.")
    return _Proof(gate, gate.request.parent).finding()


class _Proof:
    def __init__(self, gate: Gate, parent: ParentInput) -> None:
        self._gate = gate
        self._facts = parent
        self._parent = gate.loadable(parent)
        self._to_child = pair_relatives(parent.identities, gate.request.candidate.identities)
        self._to_parent = self._to_child.inverse()
        self._label = "the original" if parent.number is None else f"version {parent.number}"

    def finding(self) -> Finding:
        gate, parent = self._gate, self._parent
        if gate.checker_fault and not checker_fault(parent.model, lambda: parent.path):
            return Finding("fail", f"The edit added a checker fault: {gate.checker_fault}")
        if self._same_bits(gate.trial, self._facts.fingerprints):
            return self._identical("the golden inputs")
        if self._facts.unrunnable:
            return self._skipped(self._facts.unrunnable)
        try:
            return self._run_both()
        except Unrunnable as error:
            return self._skipped(error.detail)

    def _run_both(self) -> Finding:
        gate = self._gate
        if gate.trial.load_error:
            gate.workspace.progress(RUNNING_PARENT)
            self._parent.runner()
            return Finding("fail", f"The parent loads, and its edit doesn't. {gate.trial.error}")
        if not self._to_child.outputs:
            return Finding("skip", f"The edit shares no output with {self._label}.")
        if not gate.request.candidate.identities.inputs.keys() <= self._to_parent.inputs.keys():
            return Finding("skip", f"The edit takes inputs that {self._label} lacks.")
        for old, new in self._input_pairs():
            if new and _excludes(old, new):
                return Finding(
                    "skip",
                    f"No value fits both: input `{new.name}` is {new}, and in {self._label} it "
                    f"is {old}.",
                )

        cases, source = self._inputs()
        before = self._parent.trial(cases(), RUNNING_PARENT)
        if before.error:
            raise Unrunnable(before.error)
        after = gate.trial
        if source != "the golden inputs" or after.error:
            after = gate.candidate.trial(case.renamed(self._to_child) for case in cases())
        if after.error:
            return Finding("fail", f"The parent runs, and its edit doesn't. {after.error}")
        if self._same_bits(after, before.fingerprints):
            return self._identical(source)
        return self._compared(before, after, source)

    def _inputs(self) -> tuple[Callable[[], Iterable[GoldenCase]], str]:
        """Cases in the parent's names that both versions accept, and where they are from."""
        gate, ports = self._gate, [_narrowed(*pair) for pair in self._input_pairs()]

        def fitting() -> Iterator[GoldenCase]:
            return (case for case in gate.golden_cases(self._facts) if case_fits(case, ports))

        usable = sum(1 for _ in fitting())
        if usable and gate.request.goldens and not gate.why_no_goldens():
            whole = usable == gate.request.goldens.summary.cases
            return fitting, "the golden inputs" if whole else f"{usable} of the golden inputs"
        gate.workspace.progress(RUNNING_PARENT)
        parent = self._parent
        generated = generate_cases(ports, parent.runner().run_again, _GENERATED_CASES, parent.model)
        return lambda: generated, "generated inputs"

    def _input_pairs(self) -> list[tuple[Port, Port | None]]:
        """Each of the parent's inputs, with what the edit made of it."""
        edited = {port.name: port for port in self._gate.model.signature.inputs}
        return [
            (port, edited.get(self._to_child.inputs.get(port.name, "")))
            for port in self._parent.model.signature.inputs
        ]

    def _same_bits(self, trial: RunResult, parents: dict[str, str]) -> bool:
        shared = {self._facts.identities.outputs[name] for name in self._to_child.outputs}
        return bool(shared) and all(
            key in parents and parents[key] == trial.fingerprints.get(key) for key in shared
        )

    def _compared(self, before: RunResult, after: RunResult, source: str) -> Finding:
        tallies = {new: Tally(self._tolerance(new)) for new in self._to_parent.outputs}
        for theirs, ours in zip(before.results(), after.results(), strict=True):
            for new, old in self._to_parent.outputs.items():
                tallies[new].add(ours.name, ours.outputs[new], theirs.outputs[old])
        faults = [fault for new in tallies for fault in distance_faults(new, tallies[new])]
        largest = max(tally.max_abs_error for tally in tallies.values())
        finding = judged(
            faults,
            f"The outputs match {self._label} on {source}; the largest error is {largest:.3g}.",
            outputs={name: tally.figures() for name, tally in tallies.items()},
            parent=self._facts.number,
            bit_for_bit=False,
        )
        if finding.outcome == "pass":
            return finding
        if self._facts.effect == Effect.CHANGES:
            message = f"The steps are meant to change the outputs of {self._label}, and do."
            return Finding("warn", f"{message} {finding.message}", finding.details)
        hint = " If its random numbers moved, set the tolerance to `nondeterministic`."
        message = f"The edit should keep the outputs of {self._label}. {finding.message}"
        return Finding("fail", message + (hint if self._is_random() else ""), finding.details)

    def _tolerance(self, output: str) -> Tolerance:
        policy = self._gate.tolerance(output)
        if policy.nondeterministic and self._is_random():
            return policy
        if self._facts.effect == Effect.EXACT:
            return Tolerance(rtol=0, atol=0)
        return Tolerance(rtol=policy.rtol, atol=policy.atol)

    def _is_random(self) -> bool:
        return bool(random_operators(self._gate.model.proto))

    def _identical(self, source: str) -> Finding:
        return Finding(
            "pass",
            f"The outputs equal those of {self._label} bit for bit, on {source}.",
            {"parent": self._facts.number, "bit_for_bit": True},
        )

    def _skipped(self, cause: str) -> Finding:
        return Finding("skip", f"There is nothing to compare with: {self._label} fails. {cause}")


def _excludes(port: Port, edited: Port) -> bool:
    """Whether no shape fits both."""
    pairs = zip(port.shape or (), edited.shape or (), strict=False)
    return any(isinstance(old, int) and isinstance(new, int) and old != new for old, new in pairs)


def _narrowed(port: Port, edited: Port | None) -> Port:
    """The parent's input, narrowed to what the edit accepts."""
    if edited is None or edited.shape is None:
        return port
    if port.shape is None or len(port.shape) != len(edited.shape):
        return port.model_copy(update={"shape": port.shape or edited.shape})
    pairs = zip(port.shape, edited.shape, strict=True)
    shape = [
        new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs
    ]
    return port.model_copy(update={"shape": shape})
