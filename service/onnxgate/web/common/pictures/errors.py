"""The error along a network, on a logarithmic scale, with the places where it enters."""

import math
from dataclasses import dataclass

from onnxgate.domain.explanation import Explanation, ValueDifference

_MAX_DECADES = 8
_MARKED_SUSPECTS = 5


@dataclass(frozen=True)
class Place:
    value: ValueDifference
    x: float
    y: float
    entering_y: float
    """All three are percentages, from the top left."""
    rank: int | None
    """Its number among the suspects, if it is one of the worst."""


@dataclass(frozen=True)
class ErrorChart:
    places: list[Place]
    ticks: list[tuple[str, float]]
    """Each one's label and y."""


def error_chart(explanation: Explanation) -> ErrorChart | None:
    """Zero lies on the bottom line, and an error of no finite size on the top one."""
    values = explanation.values
    errors = [error for each in values for error in (each.error, each.entering_error)]
    if all(error == 0 for error in errors):
        return None
    logs = [math.log10(error) for error in errors if error] or [0]
    top = math.floor(max(logs)) + 1
    bottom = max(math.floor(min(logs)), top - _MAX_DECADES) - 1
    labels = {decade: f"{10.0**decade:g}" for decade in range(bottom + 1, top + 1)} | {bottom: "0"}
    if None in errors:
        top += 1
        labels[top] = "NaN, inf"

    def y_at(decade: float) -> float:
        return round(100 * (top - max(decade, bottom)) / (top - bottom), 2)

    def y_of(error: float | None) -> float:
        return y_at(top if error is None else math.log10(error) if error else bottom)

    # Evenly spaced: by their nodes' positions, Constants would leave wide gaps.
    last = max(len(values) - 1, 1)
    worst = explanation.suspects[:_MARKED_SUSPECTS]
    ranks = {suspect.value: rank for rank, suspect in enumerate(worst, 1)}
    places = [
        Place(
            each,
            round(100 * index / last, 2),
            y_of(each.error),
            y_of(each.entering_error),
            ranks.get(each.value),
        )
        for index, each in enumerate(values)
    ]
    return ErrorChart(places, [(label, y_at(decade)) for decade, label in labels.items()])
