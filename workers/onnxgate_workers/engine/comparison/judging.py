"""Compare measurements with a tolerance. Each fault is a sentence about one output."""

from collections.abc import Iterator, Mapping

from onnxgate_workers.engine.comparison.label_metrics import LabelMetrics
from onnxgate_workers.engine.comparison.measures import number_text
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, Similarity

_ROUNDING = 1e-12  # 0.95 - 0.93 must not count as more than 0.02
_MEASURE_NEEDS: dict[Similarity, str] = {
    "cosine": "A cosine needs several floats per sample",
    "top1": "Top-1 agreement needs classes or probabilities",
    "topk": "Top-k agreement needs more classes than `top_k`",
}


def distance_faults(output: str, comparison: OutputComparison) -> Iterator[str]:
    tolerance = comparison.tolerance
    if comparison.mismatch:
        yield f"Output `{output}` differs {comparison.mismatch}."
        return
    rules: dict[Similarity, tuple[str, float | None, float | None]] = {
        "cosine": ("cosine similarity", comparison.min_cosine, tolerance.min_cosine),
        "top1": ("top-1 agreement", comparison.top1.value, tolerance.min_top1_agreement),
        "topk": (
            f"top-{tolerance.top_k} agreement",
            comparison.topk.value,
            tolerance.min_topk_agreement,
        ),
    }
    configured = [name for name, (_, _, floor) in rules.items() if floor is not None]
    # A rule that cannot measure the values must not pass them, so compare them one by one.
    covered = tolerance.judges_quality or any(
        name not in comparison.unmeasurable for name in configured
    )
    bounded = tolerance.bounds is not None and not comparison.exact_type
    if comparison.outside and (bounded or not covered):
        yield _outside_tolerance(output, comparison)
        if configured and tolerance.bounds is None:
            yield f"{_MEASURE_NEEDS[configured[0]]}, so `{output}` was compared value by value."
    for measure, value, floor in rules.values():
        if value is not None and floor is not None and not value >= floor - _ROUNDING:
            figure = _format_near(value, floor)
            yield f"Output `{output}` has a {measure} of {figure}, below the floor of {floor}."


def label_faults(output: str, ours: LabelMetrics, published: LabelMetrics | None) -> Iterator[str]:
    """With nothing published, the relative rules don't apply."""
    rule = ours.tolerance
    accuracy, error = ours.accuracy.value, ours.mean_error.value
    if ours.mismatch:
        yield f"Output `{output}` cannot be compared with its labels {ours.mismatch}."
    elif (rule.needs_accuracy and accuracy is None) or (rule.needs_mean_error and error is None):
        yield f"The policy needs labels for output `{output}`, and the goldens have none for it."
    if published and published.mismatch and not ours.mismatch:
        yield (
            f"The published version's `{output}` cannot be compared with the labels "
            f"{published.mismatch}."
        )
    if accuracy is not None:
        summary = (
            f"Output `{output}` has an accuracy of {_format_near(accuracy, rule.min_accuracy)}"
        )
        if accuracy == 0 and rule.min_accuracy is None:
            yield f"{summary}, which cannot drop. Check that the labels name the model's classes."
        if rule.min_accuracy is not None and accuracy < rule.min_accuracy - _ROUNDING:
            yield f"{summary}, below the floor of {rule.min_accuracy}."
        before = published.accuracy.value if published else None
        if before is not None and _exceeds(before - accuracy, rule.max_accuracy_drop):
            yield (
                f"{summary}, against the published {before:.4g}; the policy allows a drop of "
                f"{rule.max_accuracy_drop}."
            )
    if error is not None:
        summary = (
            f"Output `{output}` has a mean error of {_format_near(error, rule.max_mean_error)}"
        )
        if _exceeds(error, rule.max_mean_error):
            yield f"{summary}, above the ceiling of {rule.max_mean_error}."
        before = published.mean_error.value if published else None
        if before is not None and _exceeds(error - before, rule.max_mean_error_increase):
            yield (
                f"{summary}, against the published {before:.4g}; the policy allows a rise of "
                f"{rule.max_mean_error_increase}."
            )


def metric_faults(floors: Mapping[str, float], metrics: Mapping[str, float]) -> Iterator[str]:
    for name, floor in floors.items():
        if name not in metrics:
            yield f"The policy sets a floor on the metric `{name}`, and the version has none."
        elif not metrics[name] >= floor:
            figure = _format_near(metrics[name], floor)
            yield f"The metric `{name}` is {figure}, below the floor of {floor:g}."


def _format_near(value: float, limit: float | None) -> str:
    """Four digits, or as many as it takes not to look like the limit."""
    texts = (f"{value:.{digits}g}" for digits in range(4, 17))
    return next((text for text in texts if float(text) != limit), f"{value:g}")


def _exceeds(value: float, limit: float | None) -> bool:
    return limit is not None and not value <= limit + _ROUNDING


def _outside_tolerance(output: str, comparison: OutputComparison) -> str:
    case = comparison.worst[0]
    rtol, atol = comparison.bounds
    exact = comparison.exact_type or rtol == atol == 0
    how = "not equal" if exact else f"outside rtol {rtol:g}, atol {atol:g}"
    size = (
        ""
        if comparison.exact_type
        else f", and the largest error is {comparison.max_abs_error:.3g}"
    )
    others = comparison.cases_outside - 1
    return (
        f"Output `{output}` differs in case `{case.case}`: {case.outside} of {case.values} values "
        f"are {how}; the worst is {number_text(case.worst.actual)} against "
        f"{number_text(case.worst.expected)} at {case.place}{size}."
        + (f" {others} more of the {comparison.cases} cases differ too." if others else "")
    )
