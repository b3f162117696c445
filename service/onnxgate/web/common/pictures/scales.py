"""An axis that need not start at zero."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

#: An axis spans at least this share of its largest value, so that noise does not look large.
_MIN_SPAN = 0.02


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> Self:
        """From one round number to another."""
        found = list(values) or [0.0]
        low, high = min(found), max(found)
        span = max(high - low, _MIN_SPAN * max(abs(low), abs(high))) or 1
        digits = -math.floor(math.log10(span))
        step = 10.0**-digits
        # 0.3 / 0.1 is a little under 3.
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        if first == last:
            first, last = (first - 1, last) if first else (0, 1)
        return cls(round(first * step, digits), round(last * step, digits))

    def percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)
