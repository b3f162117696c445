"""Compare an edit with its parent. A failure means that the edit changed more than it may."""

from collections.abc import Callable, Iterable, Iterator

from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.signature import Port
from onnxgate.domain.steps import Effect
from onnxgate_workers.engine.calls import RUNNING_PARENT, ParentInput
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.goldens.dimensions import narrowed, shapes_conflict
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase, paired
from onnxgate_workers.engine.graph.checker import checker_fault
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.runtime import Unrunnable, random_operators

_GENERATED_CASES = 3


def equivalence(context: CheckContext) -> Assessment:
    if context.request.parent is None:
        return Assessment("skip", "An upload has no parent to be compared with.")
    return _ParentComparison(context, context.request.parent).assessment()


class _ParentComparison:
    def __init__(self, context: CheckContext, parent: ParentInput) -> None:
        self._context = context
        self._parent_input = parent
        self._parent = context.lazy_model(parent)
        self._to_child = pair_relatives(parent.identities, context.request.candidate.identities)
        self._to_parent = self._to_child.inverse()
        self._label = "the original" if parent.number is None else f"version {parent.number}"

    def assessment(self) -> Assessment:
        context, parent = self._context, self._parent
        if context.checker_fault and not checker_fault(parent.model, lambda: parent.path):
            return Assessment("fail", f"The edit added a checker fault: {context.checker_fault}")
        if self._same_fingerprints(context.candidate_run, self._parent_input.fingerprints):
            return self._identical("the golden inputs")
        if self._parent_input.unrunnable:
            return self._skipped(self._parent_input.unrunnable)
        try:
            return self._run_both()
        except Unrunnable as error:
            return self._skipped(error.detail)

    def _run_both(self) -> Assessment:
        context = self._context
        if context.candidate_run.load_error:
            context.workspace.progress(RUNNING_PARENT)
            self._parent.runner()
            return Assessment(
                "fail", f"The parent loads, and its edit doesn't. {context.candidate_run.error}"
            )
        if not self._to_child.outputs:
            return Assessment("skip", f"The edit shares no output with {self._label}.")
        if not context.request.candidate.identities.inputs.keys() <= self._to_parent.inputs.keys():
            return Assessment("skip", f"The edit takes inputs that {self._label} lacks.")
        for old, new in self._input_pairs():
            if new and shapes_conflict(old, new):
                return Assessment(
                    "skip",
                    f"No value fits both: input `{new.name}` is {new}, and in {self._label} it "
                    f"is {old}.",
                )

        cases, source = self._inputs()
        before = self._parent.run(cases(), RUNNING_PARENT)
        if before.error:
            raise Unrunnable(before.error)
        after = context.candidate_run
        if source != "the golden inputs" or after.error or after.batched:
            after = context.candidate.run(case.renamed(self._to_child) for case in cases())
        if after.error:
            return Assessment("fail", f"The parent runs, and its edit doesn't. {after.error}")
        if self._same_fingerprints(after, before.fingerprints):
            return self._identical(source)
        return self._compared(before, after, source)

    def _inputs(self) -> tuple[Callable[[], Iterable[GoldenCase]], str]:
        """Cases in the parent's names that both versions accept, and where they are from."""
        context, ports = self._context, [narrowed(*pair) for pair in self._input_pairs()]

        def fitting() -> Iterator[GoldenCase]:
            return (case for case in context.golden_cases(self._parent_input) if case.fits(ports))

        usable = sum(case.count for case in fitting())
        if usable and context.request.goldens and not context.goldens_error():
            whole = usable == context.request.goldens.summary.cases
            return fitting, "the golden inputs" if whole else f"{usable} of the golden inputs"
        context.workspace.progress(RUNNING_PARENT)
        parent = self._parent
        generated = generate_cases(ports, parent.runner().run_again, _GENERATED_CASES, parent.model)
        return lambda: generated, "generated inputs"

    def _input_pairs(self) -> list[tuple[Port, Port | None]]:
        """Each of the parent's inputs, with the edit's matching input."""
        edited = {port.name: port for port in self._context.model.signature.inputs}
        return [
            (port, edited.get(self._to_child.inputs.get(port.name, "")))
            for port in self._parent.model.signature.inputs
        ]

    def _same_fingerprints(self, run: RunResult, parent_fingerprints: dict[str, str]) -> bool:
        shared = {self._parent_input.identities.outputs[name] for name in self._to_child.outputs}
        return bool(shared) and all(
            key in parent_fingerprints and parent_fingerprints[key] == run.fingerprints.get(key)
            for key in shared
        )

    def _compared(self, before: RunResult, after: RunResult, source: str) -> Assessment:
        comparisons = {
            new: OutputComparison(self._context.proof_tolerance(new))
            for new in self._to_parent.outputs
        }
        for theirs, ours in paired(before.results(), after.results()):
            for new, old in self._to_parent.outputs.items():
                comparisons[new].add(ours.name, ours.outputs[new], theirs.outputs[old], ours.rows)
        faults = [fault for new in comparisons for fault in distance_faults(new, comparisons[new])]
        largest = max(comparison.max_abs_error for comparison in comparisons.values())
        assessment = pass_or_fail(
            faults,
            f"The outputs match {self._label} on {source}; the largest error is {largest:.3g}.",
            outputs={name: comparison.figures() for name, comparison in comparisons.items()},
            parent=self._parent_input.number,
            bit_for_bit=False,
        )
        if assessment.outcome == "pass":
            return assessment
        if self._parent_input.effect == Effect.CHANGES:
            message = f"The steps are meant to change the outputs of {self._label}, and do."
            return Assessment("warn", f"{message} {assessment.message}", assessment.details)
        hint = " If its random numbers moved, set the tolerance to `nondeterministic`."
        message = f"The edit should keep the outputs of {self._label}. {assessment.message}"
        return Assessment("fail", message + (hint if self._is_random() else ""), assessment.details)

    def _is_random(self) -> bool:
        return bool(random_operators(self._context.model.proto))

    def _identical(self, source: str) -> Assessment:
        return Assessment(
            "pass",
            f"The outputs equal those of {self._label} bit for bit, on {source}.",
            {"parent": self._parent_input.number, "bit_for_bit": True},
        )

    def _skipped(self, cause: str) -> Assessment:
        return Assessment("skip", f"There is nothing to compare with: {self._label} fails. {cause}")
