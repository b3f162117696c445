"""Measure one output under one entry of the policy's tolerances, and judge it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxgate.domain.errors import counted, quoted, suggestion
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.checks.baselines import Baselines, NoComparison
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.comparison.detections import BoxMatching
from onnxgate_workers.engine.comparison.judging import (
    distance_faults,
    metric_faults,
    similarity_summaries,
)
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, finite_or_none
from onnxgate_workers.engine.evaluation import messages
from onnxgate_workers.engine.evaluation.class_names import ClassHints
from onnxgate_workers.engine.evaluation.labelled_output import (
    LabelledOutput,
    LabelledPredictions,
    SliceError,
)
from onnxgate_workers.engine.evaluation.predictions import ClassName, LabelMismatch
from onnxgate_workers.engine.evaluation.thresholds import MetricResult, Slicing, evaluate
from onnxgate_workers.engine.evaluation.wrong_rows import classifier_figures, regressor_figures
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.values import Array, Values

#: Metrics that an output's figures also hold, and their keys there.
_FIGURE_KEYS = {"accuracy": "accuracy", "mae": "mean_error"}


@dataclass
class Judgement:
    output: str
    figures: dict[str, Any]
    faults: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What the policy is to blame for, and not the model."""
    summaries: list[str] = field(default_factory=list)
    """What was judged, for the message of a pass."""
    notes: list[str] = field(default_factory=list)
    metrics: list[MetricResult] = field(default_factory=list)


class OutputRule:
    def __init__(
        self, context: CheckContext, port: Port, tolerance: Tolerance, classes: list[ClassName]
    ) -> None:
        self._context = context
        self._output = port.name
        self._tolerance = tolerance
        self.comparison = OutputComparison(tolerance, port)
        hints = ClassHints.of(tolerance, classes)
        self._labelled = LabelledOutput(port, tolerance, hints, context.renamed_inputs)
        self._has_metrics = bool(tolerance.metric_limits)
        self._boxes: BoxMatching | None = None
        self._detector_outputs = {"boxes": port.name}
        if rule := tolerance.detections:
            named = {key: context.output_named(name) for key, name in rule.outputs.items()}
            if port.name not in named.values():
                self._boxes = BoxMatching(rule)
                self._detector_outputs |= named

    def add(self, case: GoldenCase, actual: Values, expected: Values) -> None:
        output = self._output
        if output in expected:
            labels = _labels_by_row(case, output) if self._tolerance.judges_agreement else None
            self.comparison.add(case.name, actual[output], expected[output], case.rows, labels)
        if self._has_metrics:
            self._labelled.add(case, actual[output])
        if self._boxes and set(self._detector_outputs.values()) <= expected.keys():
            ours, theirs = (
                {key: side[name] for key, name in self._detector_outputs.items()}
                for side in (actual, expected)
            )
            self._boxes.add(case.name, ours, theirs, case.rows)

    def judge(self, baselines: Baselines) -> Judgement:
        output, comparison = self._output, self.comparison
        found = Judgement(output, comparison.figures())
        if not comparison.cases:
            found.faults.append(
                f"The goldens have no expected values for output `{output}`. Re-record them from "
                "this version, or upload new ones with `replace`."
            )
            return found
        if self._has_metrics:
            self._judge_metrics(found, baselines)
        if self._boxes:
            self._judge_boxes(found, self._boxes)
        attached = self._context.request.candidate.metrics
        found.faults += metric_faults(self._tolerance.min_metrics, attached)
        found.faults += distance_faults(output, comparison)
        found.summaries += similarity_summaries(output, comparison)
        return found

    def _judge_boxes(self, found: Judgement, boxes: BoxMatching) -> None:
        outputs = self._context.request.candidate.identities.outputs
        if unknown := [name for name in self._detector_outputs.values() if name not in outputs]:
            found.faults.append(
                f"The `detections` of `{found.output}` name {quoted(unknown)}, and there is no "
                f"such output.{suggestion(unknown[0], outputs)}"
            )
            return
        found.faults += boxes.faults(found.output)
        found.summaries.append(boxes.summary(found.output))
        found.figures |= boxes.figures()

    def _judge_metrics(self, found: Judgement, baselines: Baselines) -> None:
        output, tolerance = self._output, self._tolerance
        try:
            ours = self._labelled.predictions()
        except LabelMismatch as cause:
            found.faults.append(f"Output `{output}` cannot be compared with its labels{cause}.")
            return
        if ours is None:
            found.faults.append(
                f"The policy needs labels for output `{output}`, and the goldens have none for it."
            )
            found.notes.append("Labels go in a column or a key named `labels`.")
            return
        theirs = None
        try:
            theirs = baselines.predictions(output, tolerance, ours)
        except NoComparison as cause:
            if tolerance.needs_baseline:
                lists = {"fail": found.faults, "error": found.errors, "skip": found.notes}
                lists[cause.outcome].append(str(cause))
        slicings = list(self._slicings(found))
        found.metrics = list(evaluate(tolerance.metric_limits, ours, theirs, slicings))
        found.faults += messages.faults(output, found.metrics)
        found.summaries.append(messages.summary(output, found.metrics))
        found.notes += messages.notes(found.metrics)
        found.figures |= self._metric_figures(found.metrics, ours, theirs)
        has_failed = any(result.outcome == "fail" for result in found.metrics)
        if has_failed and (count := found.figures.get("right_to_wrong")):
            found.notes.append(f"In `{output}`, {counted(count, 'row')} went from right to wrong.")

    def _slicings(self, found: Judgement) -> Iterator[Slicing]:
        for column in dict.fromkeys(self._tolerance.slices):
            try:
                yield self._labelled.slices(column)
            except SliceError as cause:
                found.faults.append(str(cause))

    def _metric_figures(
        self,
        results: list[MetricResult],
        ours: LabelledPredictions,
        theirs: LabelledPredictions | None,
    ) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for result in results:
            if result.slice is None and (key := _FIGURE_KEYS.get(result.metric)):
                figures[key] = finite_or_none(result.value)
                figures |= {f"baseline_{key}": finite_or_none(result.baseline)} if theirs else {}
        names = self._labelled.row_names
        if ours.classifications:
            # Every wrong row counts against `min` and `max`; only the new ones against a change.
            list_all = any(b.key in ("min", "max") for r in results for b in r.breaches)
            before = theirs.classifications if theirs else None
            figures |= classifier_figures(ours.classifications, before, names, list_all=list_all)
        elif ours.residuals:
            figures |= regressor_figures(
                ours.residuals, theirs.residuals if theirs else None, names
            )
        if not figures["wrong_rows"]:
            figures["wrong_rows"] = self.comparison.disagreements
        return figures


def _labels_by_row(case: GoldenCase, output: str) -> Array | None:
    """With None for each row of a block that has no label."""
    labels, indices = case.labels_for(output)
    if not isinstance(labels, np.ndarray):
        return None
    if indices is None:
        return labels
    filled = np.full((case.count, *labels.shape[1:]), None)
    filled[indices] = labels
    return filled
