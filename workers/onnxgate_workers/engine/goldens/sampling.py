"""Take a random sample of golden cases, the same one each time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from onnxgate_workers.engine.goldens.pack import GoldenCase


def sample(cases: Callable[[], Iterable[GoldenCase]], size: int) -> Iterator[GoldenCase]:
    """At most `size` cases, in their order. Each row of a block counts as one."""
    total = sum(case.count for case in cases())
    chosen = np.random.default_rng(0).permutation(total) < size
    start = 0
    for case in cases():
        rows = np.flatnonzero(chosen[start : start + case.count])
        start += case.count
        if rows.size:
            yield case if rows.size == case.count else case.take(rows)
