"""Run the published versions that metrics are compared with, unless their outputs were kept."""

from dataclasses import replace

import numpy as np

from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import DEFAULT_BASELINE
from onnxgate.domain.reports import Outcome
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.checks.kept_outputs import kept_results
from onnxgate_workers.engine.evaluation.class_names import ClassHints, graph_classes
from onnxgate_workers.engine.evaluation.labelled_output import LabelledOutput, LabelledPredictions
from onnxgate_workers.engine.evaluation.predictions import LabelMismatch
from onnxgate_workers.engine.goldens.pack import paired
from onnxgate_workers.engine.lazy_model import LazyModel, RunResult


class NoComparison(Exception):
    """The baseline's predictions are not at hand. `outcome` is that of a relative rule."""

    def __init__(self, sentence: str, outcome: Outcome) -> None:
        super().__init__(sentence)
        self.outcome = outcome


class Baselines:
    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._versions: dict[int | None, LazyModel] = {}

    def predictions(
        self, output: str, tolerance: Tolerance, ours: LabelledPredictions
    ) -> LabelledPredictions:
        """The baseline's predictions for the same labels as `ours`, entry by entry."""
        against = tolerance.against or DEFAULT_BASELINE
        if unknown := self._context.request.unknown_baselines.get(against):
            raise NoComparison(unknown, "error")
        if (baseline := self._context.request.baselines.get(against)) is None:
            where = f" at `{against}`" if against else ""
            skipped = f"Nothing is published{where} yet, so the relative rules were skipped."
            raise NoComparison(skipped, "skip")
        try:
            return _aligned(self._read(baseline, output, tolerance), ours)
        except LabelMismatch as cause:
            raise _cannot_compare(output, baseline, f"It does not fit the labels{cause}.") from None

    def _read(
        self, baseline: ModelInput, output: str, tolerance: Tolerance
    ) -> LabelledPredictions | None:
        context = self._context
        if cause := context.goldens_error(baseline):
            raise _cannot_compare(output, baseline, cause)
        ours, theirs = context.request.candidate.golden_names, baseline.golden_names
        assert isinstance(ours, Pairing)
        assert isinstance(theirs, Pairing)
        if (name := ours.inverse().then(theirs).outputs.get(output)) is None:
            raise _cannot_compare(output, baseline, "That version has no such output.")
        version = self._versions.setdefault(baseline.number, context.lazy_model(baseline))
        if (results := kept_results(context, baseline)) is None:
            if (run := self._run(version)).error:
                raise _cannot_compare(output, baseline, run.error)
            results = run.results()
        port = next(port for port in version.model.signature.outputs if port.name == name)
        hints = replace(
            ClassHints.of(tolerance, graph_classes(version.model)), may_lack_labels=True
        )
        labelled = LabelledOutput(port, tolerance, hints)
        for case, result in paired(context.expectations(baseline), results):
            labelled.add(case, result.outputs[name])
        return labelled.predictions()

    def _run(self, version: LazyModel) -> RunResult:
        baseline, runs = version.model_input, self._context.baseline_runs
        if baseline.number not in runs:
            cases = self._context.golden_cases(baseline)
            run = version.run(cases, f"Running version {baseline.number}")
            runs[baseline.number] = baseline, run
        return runs[baseline.number][1]


def _aligned(theirs: LabelledPredictions | None, ours: LabelledPredictions) -> LabelledPredictions:
    """Both sides must hold the same entries, and average over classes in the same way."""
    if theirs is None:
        raise LabelMismatch(": it predicts nothing for them")
    for before, after in zip(theirs.sides, ours.sides, strict=True):
        if not np.array_equal(before.rows, after.rows):
            raise LabelMismatch(": it has another number of predictions")
    if (old := theirs.classifications) is None or (new := ours.classifications) is None:
        return theirs
    name = new.positive_class
    positive = old.classes.index(name) if name in old.classes else None
    return replace(theirs, classifications=replace(old, positive=positive))


def _cannot_compare(output: str, baseline: ModelInput, cause: str) -> NoComparison:
    return NoComparison(
        f"Output `{output}` cannot be compared with the published version {baseline.number}. "
        f"{cause} To publish across this change, take the relative rule out of the policy.",
        "fail",
    )
