"""Hold measurements against a tolerance. Each fault is a sentence about one output."""

from collections.abc import Iterator, Mapping

from onnxgate_workers.engine.comparison.measures import number_text
from onnxgate_workers.engine.comparison.quality import Quality
from onnxgate_workers.engine.comparison.tally import Tally

_ROUNDING = 1e-12  # 0.95 - 0.93 must not count as more than 0.02


def distance_faults(output: str, tally: Tally) -> Iterator[str]:
    tolerance = tally.tolerance
    if tally.misfit:
        yield f"Output `{output}` differs {tally.misfit}."
        return
    may_disagree = tolerance.judges_quality or any(
        floor is not None for floor in (tolerance.min_top1_agreement, tolerance.min_topk_agreement)
    )
    one_by_one = not may_disagree if tally.exact_type else tolerance.bounds is not None
    if tally.outside and one_by_one:
        yield _outside(output, tally)
    floors = {
        "cosine similarity": (tally.min_cosine, tolerance.min_cosine),
        "top-1 agreement": (tally.top1.value, tolerance.min_top1_agreement),
        f"top-{tolerance.top_k} agreement": (tally.topk.value, tolerance.min_topk_agreement),
    }
    for measure, (value, floor) in floors.items():
        if value is not None and floor is not None and not value >= floor - _ROUNDING:
            yield f"Output `{output}` has a {measure} of {value:.6g}, below the floor of {floor}."


def quality_faults(output: str, ours: Quality, published: Quality | None) -> Iterator[str]:
    """With nothing published, the relative rules don't apply."""
    rule = ours.tolerance
    accuracy, error = ours.accuracy.value, ours.mean_error.value
    if ours.misfit:
        yield f"Output `{output}` cannot be held to its labels {ours.misfit}."
    elif (rule.needs_accuracy and accuracy is None) or (rule.needs_mean_error and error is None):
        yield f"The policy holds output `{output}` to labels, and the goldens have none for it."
    if accuracy is not None:
        subject = f"Output `{output}` has an accuracy of {accuracy:.4g}"
        if rule.min_accuracy is not None and accuracy < rule.min_accuracy - _ROUNDING:
            yield f"{subject}, below the floor of {rule.min_accuracy}."
        before = published.accuracy.value if published else None
        if before is not None and _exceeds(before - accuracy, rule.max_accuracy_drop):
            yield (
                f"{subject}, against the published {before:.4g}; the policy allows a drop of "
                f"{rule.max_accuracy_drop}."
            )
    if error is not None:
        subject = f"Output `{output}` has a mean error of {error:.4g}"
        if _exceeds(error, rule.max_mean_error):
            yield f"{subject}, above the ceiling of {rule.max_mean_error}."
        before = published.mean_error.value if published else None
        if before is not None and _exceeds(error - before, rule.max_mean_error_increase):
            yield (
                f"{subject}, against the published {before:.4g}; the policy allows a rise of "
                f"{rule.max_mean_error_increase}."
            )


def metric_faults(floors: Mapping[str, float], metrics: Mapping[str, float]) -> Iterator[str]:
    for name, floor in floors.items():
        if name not in metrics:
            yield f"The policy sets a floor on the metric `{name}`, and the version has none."
        elif metrics[name] < floor:
            yield f"The metric `{name}` is {metrics[name]:g}, below the floor of {floor:g}."


def _exceeds(value: float, most: float | None) -> bool:
    return most is not None and not value <= most + _ROUNDING


def _outside(output: str, tally: Tally) -> str:
    case = tally.worst[0]
    rtol, atol = tally.tolerance.bounds or (0, 0)
    exact = tally.exact_type or rtol == atol == 0
    how = "not equal" if exact else f"outside rtol {rtol:g}, atol {atol:g}"
    size = "" if tally.exact_type else f", and the largest error is {case.max_abs_error:.3g}"
    others = tally.cases_outside - 1
    return (
        f"Output `{output}` differs in case `{case.case}`: {case.outside} of {case.values} values "
        f"are {how}; the worst is {number_text(case.worst.actual)} against "
        f"{number_text(case.worst.expected)} at {case.place}{size}."
        + (f" {others} more of the {tally.cases} cases differ too." if others else "")
    )
