"""Run cases in order. Two quick ones run at once, as onnxruntime's threads gain little on them."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.values import Values

#: A run this short cannot use much memory, so a second one does not risk the sandbox's limit.
_QUICK_SECONDS = 0.01
#: The first cases run alone, so that a crash on a small golden set names exactly one.
_CASES_ALONE = 32
_THREADS = 2


def run_cases(
    cases: Iterable[GoldenCase],
    run: Callable[[GoldenCase], Values],
    announce: Callable[[str], None],
    *,
    may_overlap: bool,
) -> Iterator[tuple[GoldenCase, Values]]:
    """Each case with its outputs. `announce` is given the names of those that may be running."""
    started: deque[tuple[GoldenCase, Future[Values]]] = deque()
    quick_bytes = 0  # the size of the largest case that has run quickly

    def finished(*, leaving: int) -> Iterator[tuple[GoldenCase, Values]]:
        while len(started) > leaving:
            case, outputs = started.popleft()
            yield case, outputs.result()

    with ThreadPoolExecutor(_THREADS) as threads:
        for number, case in enumerate(cases):
            can_overlap = may_overlap and case.rows is None
            if can_overlap and number >= _CASES_ALONE and case.memory_bytes <= quick_bytes:
                names = [each.name for each, _ in started]
                announce(" or ".join([*names, case.name]))
                started.append((case, threads.submit(run, case)))
                yield from finished(leaving=_THREADS)
                continue
            yield from finished(leaving=0)
            announce(case.name)
            start = time.monotonic()
            outputs = run(case)
            if can_overlap and time.monotonic() - start < _QUICK_SECONDS:
                quick_bytes = max(quick_bytes, case.memory_bytes)
            yield case, outputs
        yield from finished(leaving=0)
