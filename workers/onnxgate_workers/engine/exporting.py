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
from onnxgate_workers.engine.checks.context import Finding, Gate, judged
from onnxgate_workers.engine.checks.regression import regression
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.tally import Tally
from onnxgate_workers.engine.content import contents, save_files
from onnxgate_workers.engine.goldens.pack import GoldenCase, write_pack
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.values import normalized

Forward = Callable[[Sequence[Any]], list[Any]]

_CURE = "If the version itself passes, widen the policy's tolerance or mend the converter."
_EXTRA = ("torch", "safetensors")


def convert(request: ConvertRequest, workspace: Workspace) -> ExportArchive:
    workspace.progress("Converting to PyTorch")
    with _needing_torch():
        from onnxgate_workers.engine.pytorch.export import write_archive
    archive = workspace.scratch / "export.zip"
    write_archive(save_files(contents(request.files), workspace.scratch), archive)
    return ExportArchive(path=archive)


def prove(request: ProofRequest, workspace: Workspace) -> GateResult:
    workspace.progress("Loading the export")
    with _needing_torch():
        from onnxgate_workers.engine.pytorch.export import load_archive
    gate = _ExportGate(request, workspace, lambda: load_archive(request.archive, workspace.scratch))
    findings = {"regression": regression(gate, _CURE), "fidelity": _fidelity(gate)}
    return GateResult(
        checks=[CheckResult(name=name, **vars(f)) for name, f in findings.items() if f],
        runtime={package: version(package) for package in _EXTRA},
    )


class _ExportGate(Gate):
    """A gate whose candidate's outputs come from the export, and not from onnxruntime."""

    def __init__(
        self, request: ProofRequest, workspace: Workspace, load: Callable[[], Forward]
    ) -> None:
        super().__init__(request, workspace)
        self._load = load

    @cached_property
    def trial(self) -> RunResult:
        trial = RunResult()
        trial.path = write_pack(self._results(trial), self.workspace.scratch)
        return trial

    def _results(self, trial: RunResult) -> Iterator[GoldenCase]:
        inputs = [port.name for port in self.model.signature.inputs]
        outputs = [value.name for value in self.model.proto.graph.output]
        doing = "be loaded"
        try:
            forward = self._load()
            for case in self.golden_cases():
                doing = f"run case `{case.name}`"
                self.workspace.progress(f"Running case {case.name} in PyTorch")
                if overridden := sorted(case.inputs.keys() - set(inputs)):
                    trial.run_error = (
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
            trial.run_error = f"The export cannot {doing}: {type(error).__name__}: {cause}"


def _fidelity(gate: Gate) -> Finding | None:
    """Where the policy compares no values with the goldens, hold the export to its own version.

    Metrics that a pipeline attached say nothing of an export, so they must not pass it alone.
    """
    tallies = {
        port.name: Tally(Tolerance(), port)
        for port in gate.model.signature.outputs
        if (rule := gate.tolerance(port.name)).judges_quality or rule.nondeterministic
    }
    if not tallies or gate.why_no_goldens() or gate.trial.error:
        return None
    original = gate.candidate.trial(gate.golden_cases())
    if original.error:
        return Finding("fail", f"The export cannot be compared with its version. {original.error}")
    for ours, theirs in zip(gate.trial.results(), original.results(), strict=True):
        for output, tally in tallies.items():
            tally.add(ours.name, ours.outputs[output], theirs.outputs[output])
    faults = {output: list(distance_faults(output, tally)) for output, tally in tallies.items()}
    finding = judged(chain(*faults.values()), "The export gives its version's own outputs.")
    rules = [gate.tolerance(output) for output in faults if faults[output]]
    held_to_labels = all(rule.needs_accuracy or rule.needs_mean_error for rule in rules)
    return replace(finding, outcome="warn") if rules and held_to_labels else finding


@contextmanager
def _needing_torch() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise Invalid(
            "torch_missing",
            f"This worker has no {error.name}, which exports need. In a clone of onnxgate, run "
            '`pip install ".[torch]"` in the environment of each worker.',
        ) from None
