"""Lay out versions, newest first, on lanes that lead down to their parents."""

from collections.abc import Sequence
from dataclasses import dataclass

_LANE_WIDTH = 14
_MAX_WIDTH = 84


@dataclass(frozen=True)
class Row:
    lane: int
    has_children: bool
    """Whether a line comes down its lane from above."""
    parent_lane: int | None
    """The lane on which its own line leaves the row."""
    passing: list[int]
    """The lanes of lines that go by."""


@dataclass(frozen=True)
class Lineage:
    rows: list[Row]
    lanes: int

    def x(self, lane: int) -> float:
        return round(_LANE_WIDTH / 2 + lane * min(_LANE_WIDTH, _MAX_WIDTH / self.lanes), 1)

    @property
    def width(self) -> float:
        return self.x(self.lanes - 1) + _LANE_WIDTH / 2


def lineage(versions: Sequence[tuple[int, int | None]]) -> Lineage:
    """From (number, parent) pairs. Siblings share one lane to their parent."""
    lane_to: dict[int, int] = {}
    rows = []
    for number, parent in versions:
        arriving = lane_to.pop(number, None)
        passing = sorted(lane_to.values())
        lane = min(set(range(len(passing) + 1)) - set(passing)) if arriving is None else arriving
        parent_lane = None if parent is None else lane_to.setdefault(parent, lane)
        rows.append(Row(lane, arriving is not None, parent_lane, passing))
    return Lineage(rows, lanes=max((row.lane for row in rows), default=0) + 1)
