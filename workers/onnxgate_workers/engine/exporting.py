"""Export a version to PyTorch, and judge the archive as the gate judges a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from itertools import chain
from typing import Any

from onnxgate.domain.errors import Invalid, quoted
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import (
    ConvertRequest,
    ExportArchive,
    GateResult,
    ProofRequest,
    Workspace,
)
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.checks.regression import regression
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.content import contents, save_files
from onnxgate_workers.engine.goldens.pack import GoldenCase, one_by_one
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.values import normalized

Forward = Callable[[Sequence[Any]], list[Any]]

_FIX_HINT = "If the version itself passes, widen the policy's tolerance or fix the converter."
_TORCH_PACKAGES = ("torch", "safetensors")


def convert(request: ConvertRequest, workspace: Workspace) -> ExportArchive:
    workspace.progress("Converting to PyTorch")
    with _requiring_torch():
        from onnxgate_workers.engine.pytorch.export import write_archive
    archive = workspace.scratch / "export.zip"
    write_archive(save_files(contents(request.files), workspace.scratch), archive)
    return ExportArchive(path=archive)


def prove(request: ProofRequest, workspace: Workspace) -> GateResult:
    workspace.progress("Loading the export")
    with _requiring_torch():
        from onnxgate_workers.engine.pytorch.export import load_archive
    context = _ExportContext(
        request, workspace, lambda: load_archive(request.archive, workspace.scratch)
    )
    assessments = {name: check(context) for name, check in EXPORT_CHECKS.items()}
    return GateResult(
        checks=[CheckResult(name=name, **vars(f)) for name, f in assessments.items() if f],
        runtime={package: version(package) for package in _TORCH_PACKAGES},
    )


class _ExportContext(CheckContext):
    """Takes the candidate's outputs from the export, not from onnxruntime."""

    def __init__(
        self, request: ProofRequest, workspace: Workspace, load: Callable[[], Forward]
    ) -> None:
        super().__init__(request, workspace)
        self._load = load

    @cached_property
    def candidate_run(self) -> RunResult:
        run = RunResult(self.workspace.scratch)
        for result in self._results(run):
            run.add(result)
        return run

    def as_run(self, cases: Iterator[GoldenCase]) -> Iterator[GoldenCase]:
        return one_by_one(cases)

    def _results(self, run: RunResult) -> Iterator[GoldenCase]:
        inputs = [port.name for port in self.model.signature.inputs]
        outputs = [value.name for value in self.model.proto.graph.output]
        action = "be loaded"
        try:
            forward = self._load()
            for case in self.golden_cases():
                action = f"run case `{case.name}`"
                self.workspace.progress(f"Running case {case.name} in PyTorch")
                if overridden := sorted(case.inputs.keys() - set(inputs)):
                    run.run_error = (
                        f"Case `{case.name}` feeds {quoted(overridden)}, which the export holds "
                        "as a weight. Replace the goldens with cases that leave it out."
                    )
                    return
                values = map(normalized, forward([case.inputs[name] for name in inputs]))
                yield GoldenCase(case.name, outputs=dict(zip(outputs, values, strict=True)))
        except (MemoryError, OSError):
            raise
        except Exception as error:  # torch's exceptions have no common base
            cause = " ".join(str(error).split())[:1000]
            run.run_error = f"The export cannot {action}: {type(error).__name__}: {cause}"


def _fidelity(context: CheckContext) -> Assessment | None:
    """Where the policy compares no values with the goldens, compare the export with its version.

    Metrics that a pipeline attached say nothing about an export, so they are not enough.
    """
    comparisons = {
        port.name: OutputComparison(Tolerance(), port)
        for port in context.model.signature.outputs
        if (rule := context.tolerance(port.name)).judges_quality or rule.nondeterministic
    }
    if not comparisons or context.goldens_error() or context.candidate_run.error:
        return None
    original = context.candidate.run(context.golden_cases())
    if original.error:
        return Assessment(
            "fail", f"The export cannot be compared with its version. {original.error}"
        )
    for ours, theirs in zip(context.candidate_run.results(), original.results(), strict=True):
        for output, comparison in comparisons.items():
            comparison.add(ours.name, ours.outputs[output], theirs.outputs[output])
    faults = {
        output: list(distance_faults(output, comparison))
        for output, comparison in comparisons.items()
    }
    assessment = pass_or_fail(
        chain(*faults.values()), "The export gives its version's own outputs."
    )
    rules = [context.tolerance(output) for output in faults if faults[output]]
    has_label_rules = all(rule.judges_labels or rule.detections for rule in rules)
    return replace(assessment, outcome="warn") if rules and has_label_rules else assessment


@contextmanager
def _requiring_torch() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _TORCH_PACKAGES:
            raise
        raise Invalid(
            "torch_missing",
            f"This worker has no {error.name}, which exports need. In a clone of onnxgate, run "
            '`pip install ".[torch]"` in the environment of each worker.',
        ) from None


EXPORT_CHECKS: dict[str, Callable[[_ExportContext], Assessment | None]] = {
    "regression": lambda context: regression(context, _FIX_HINT),
    "fidelity": _fidelity,
}
