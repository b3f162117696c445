"""Compare measurements with a tolerance. Each fault is a sentence about one output."""

import operator
from collections.abc import Iterator, Mapping

from onnxgate.domain.evaluation import ROUNDING, format_metric
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, Similarity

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
    if comparison.outside and comparison.judges_each_value:
        yield _outside_tolerance(output, comparison)
        if comparison.floors and tolerance.bounds is None:
            need = _MEASURE_NEEDS[next(iter(comparison.floors))]
            yield f"{need}, so `{output}` was compared value by value."
    for measure, floor in comparison.floors.items():
        if (value := comparison.similarity(measure)) is not None and not value >= floor - ROUNDING:
            where = f", in case `{comparison.min_cosine_case}`" if measure == "cosine" else ""
            yield (
                f"Output `{output}` has {_similarity_words(measure, comparison)} of "
                f"{format_near(value, floor)}, below the floor of {floor}{where}."
            )


def similarity_summaries(output: str, comparison: OutputComparison) -> Iterator[str]:
    for measure in comparison.floors:
        if (value := comparison.similarity(measure)) is not None:
            yield f"`{output}` has {_similarity_words(measure, comparison)} of {value:.6g}."


def metric_faults(
    floors: Mapping[str, float],
    metrics: Mapping[str, float],
    ceilings: Mapping[str, float] | None = None,
) -> Iterator[str]:
    """For the metrics that a pipeline attached."""
    sides = (("floor", "below", floors, operator.ge), ("ceiling", "above", ceilings, operator.le))
    for kind, beyond, limits, holds in sides:
        for name, limit in (limits or {}).items():
            if name not in metrics:
                yield f"The policy sets a {kind} on the metric `{name}`, and the version has none."
            elif not holds(metrics[name], limit):
                figure = format_near(metrics[name], limit)
                yield f"The metric `{name}` is {figure}, {beyond} the {kind} of {limit:g}."


def format_near(value: float, limit: float) -> str:
    """Four digits, or as many as it takes to stay on the value's side of the limit."""
    texts = (format_metric(value, digits) for digits in range(4, 17))
    return next((t for t in texts if (float(t) - limit) * (value - limit) > 0), f"{value:g}")


def _similarity_words(measure: Similarity, comparison: OutputComparison) -> str:
    k = comparison.tolerance.top_k if measure == "topk" else 1
    return "a cosine similarity" if measure == "cosine" else f"a top-{k} agreement"


def _outside_tolerance(output: str, comparison: OutputComparison) -> str:
    case = comparison.worst[0]
    rtol, atol = comparison.bounds
    exact = comparison.exact_type or rtol == atol == 0
    how = "not equal" if exact else f"outside rtol {rtol:g}, atol {atol:g}"
    which = "and the largest error is" if case.error == case.max_abs_error else "an error of"
    size = "" if comparison.exact_type else f", {which} {case.error:.3g}"
    others = comparison.cases_outside - 1
    return (
        f"Output `{output}` differs in case `{case.case}`: {case.outside} of {case.values} values "
        f"are {how}; the worst is {case.actual} against {case.expected} at {case.place}{size}."
        + (f" {others} more of the {comparison.cases} cases differ too." if others else "")
    )
