"""A confusion matrix, shaded by each cell's share of its label's rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_SHADES = 4
_MAX_CLASSES = 16
_MAX_MISTAKES = 15


@dataclass(frozen=True)
class Cell:
    label: str
    answer: str
    count: int
    share: float
    is_right: bool

    @property
    def shade(self) -> int:
        """Only an empty cell has none, so that a rare mistake still shows."""
        return math.ceil(_SHADES * self.share)


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    rows: list[list[Cell]]

    @property
    def fits(self) -> bool:
        return len(self.classes) <= _MAX_CLASSES

    @property
    def common_mistakes(self) -> list[Cell]:
        wrong = (cell for row in self.rows for cell in row if cell.count and not cell.is_right)
        return sorted(wrong, key=lambda cell: -cell.count)[:_MAX_MISTAKES]


def confusion(matrix: Mapping[str, Any]) -> Confusion:
    """From an output's `confusion_matrix`, which has a row for each label."""
    classes = matrix["classes"]

    def cells(row: int, counts: list[int]) -> list[Cell]:
        total = sum(counts) or 1
        return [
            Cell(classes[row], classes[column], count, count / total, row == column)
            for column, count in enumerate(counts)
        ]

    return Confusion(classes, [cells(*each) for each in enumerate(matrix["counts"])])
