"""Hold measurements against a tolerance. Each fault is a sentence about one output."""

from collections.abc import Iterator, Mapping

from onnxgate_workers.engine.comparison.measures import number_text
from onnxgate_workers.engine.comparison.quality import Quality
from onnxgate_workers.engine.comparison.tally import Similarity, Tally

_ROUNDING = 1e-12  # 0.95 - 0.93 must not count as more than 0.02


_BLIND_SPOTS: dict[Similarity, str] = {
    "cosine": "A cosine needs several floats a sample",
    "top1": "Top-1 agreement needs classes or probabilities",
    "topk": "Top-k agreement needs more classes than `top_k`",
}


def distance_faults(output: str, tally: Tally) -> Iterator[str]:
    tolerance = tally.tolerance
    if tally.misfit:
        yield f"Output `{output}` differs {tally.misfit}."
        return
    rules: dict[Similarity, tuple[str, float | None, float | None]] = {
        "cosine": ("cosine similarity", tally.min_cosine, tolerance.min_cosine),
        "top1": ("top-1 agreement", tally.top1.value, tolerance.min_top1_agreement),
        "topk": (
            f"top-{tolerance.top_k} agreement",
            tally.topk.value,
            tolerance.min_topk_agreement,
        ),
    }
    written = [name for name, (_, _, floor) in rules.items() if floor is not None]
    # A rule that cannot see the values must not pass them, so they are compared one by one.
    covered = tolerance.judges_quality or any(name not in tally.blind for name in written)
    bounded = tolerance.bounds is not None and not tally.exact_type
    if tally.outside and (bounded or not covered):
        yield _outside(output, tally)
        if written and tolerance.bounds is None:
            yield f"{_BLIND_SPOTS[written[0]]}, so `{output}` was compared value by value."
    for measure, value, floor in rules.values():
        if value is not None and floor is not None and not value >= floor - _ROUNDING:
            figure = _beside(value, floor)
            yield f"Output `{output}` has a {measure} of {figure}, below the floor of {floor}."


def quality_faults(output: str, ours: Quality, published: Quality | None) -> Iterator[str]:
    """With nothing published, the relative rules don't apply."""
    rule = ours.tolerance
    accuracy, error = ours.accuracy.value, ours.mean_error.value
    if ours.misfit:
        yield f"Output `{output}` cannot be held to its labels {ours.misfit}."
    elif (rule.needs_accuracy and accuracy is None) or (rule.needs_mean_error and error is None):
        yield f"The policy holds output `{output}` to labels, and the goldens have none for it."
    if published and published.misfit and not ours.misfit:
        yield f"The published version's `{output}` cannot be held to the labels {published.misfit}."
    if accuracy is not None:
        subject = f"Output `{output}` has an accuracy of {_beside(accuracy, rule.min_accuracy)}"
        if accuracy == 0 and rule.min_accuracy is None:
            yield f"{subject}, which cannot drop. Check that the labels name the model's classes."
        if rule.min_accuracy is not None and accuracy < rule.min_accuracy - _ROUNDING:
            yield f"{subject}, below the floor of {rule.min_accuracy}."
        before = published.accuracy.value if published else None
        if before is not None and _exceeds(before - accuracy, rule.max_accuracy_drop):
            yield (
                f"{subject}, against the published {before:.4g}; the policy allows a drop of "
                f"{rule.max_accuracy_drop}."
            )
    if error is not None:
        subject = f"Output `{output}` has a mean error of {_beside(error, rule.max_mean_error)}"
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
        elif not metrics[name] >= floor:
            figure = _beside(metrics[name], floor)
            yield f"The metric `{name}` is {figure}, below the floor of {floor:g}."


def _beside(value: float, limit: float | None) -> str:
    """Four digits, or as many as it takes not to look like the limit."""
    texts = (f"{value:.{digits}g}" for digits in range(4, 17))
    return next((text for text in texts if float(text) != limit), f"{value:g}")


def _exceeds(value: float, most: float | None) -> bool:
    return most is not None and not value <= most + _ROUNDING


def _outside(output: str, tally: Tally) -> str:
    case = tally.worst[0]
    rtol, atol = tally.bounds
    exact = tally.exact_type or rtol == atol == 0
    how = "not equal" if exact else f"outside rtol {rtol:g}, atol {atol:g}"
    size = "" if tally.exact_type else f", and the largest error is {tally.max_abs_error:.3g}"
    others = tally.cases_outside - 1
    return (
        f"Output `{output}` differs in case `{case.case}`: {case.outside} of {case.values} values "
        f"are {how}; the worst is {number_text(case.worst.actual)} against "
        f"{number_text(case.worst.expected)} at {case.place}{size}."
        + (f" {others} more of the {tally.cases} cases differ too." if others else "")
    )
