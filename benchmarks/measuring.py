"""Timing, memory and the table of results."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.support.servers import children_of

ROUNDS = 5

_last_titles: tuple[str, ...] = ()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def processor_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def in_turn(
    contenders: Mapping[str, Callable[[], float]], rounds: int = ROUNDS
) -> dict[str, float]:
    """Each contender's median figure, after one round to warm up."""
    figures = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)]
    return {name: median(each[name] for each in figures[1:]) for name in contenders}


def peak_memory(root: int, work: Callable[[], object]) -> float:
    """The most memory that a process and its descendants held together, shared pages once."""
    peak, done = 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, sum(map(_proportional_size, _family(root))))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        done.set()
        sampler.join()
    return peak


def family_seconds(root: int, work: Callable[[], object]) -> float:
    """The processor time that a process and its descendants spent meanwhile."""
    before = sum(map(_ticks, _family(root)))
    work()
    return (sum(map(_ticks, _family(root))) - before) / os.sysconf("SC_CLK_TCK")


def table(*titles: str) -> Callable[..., None]:
    """A function that prints a row, under these titles unless the row before it had them."""

    def print_row(*cells: str) -> None:
        global _last_titles
        if titles != _last_titles:
            print("", _line(titles), "|---" * len(titles) + "|", sep="\n")
            _last_titles = titles
        print(_line([*cells, *[""] * (len(titles) - len(cells))]), flush=True)

    return print_row


row = table("Work", "onnxgate", "Compared with", "Ratio")


def duration(value: float) -> str:
    return f"{value * 1000:.3g} ms" if round(value, 3) < 1 else f"{value:.3g} s"


def megabytes(value: float) -> str:
    return f"{value / 1e6:,.0f} MB"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _family(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        family += children_of(member)
    return family


def _ticks(pid: int) -> int:
    """User and system time: its own, and that of the children which it has reaped."""
    with suppress(OSError):
        after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2]
        return sum(map(int, after_name.split()[11:15]))
    return 0


def _proportional_size(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"Pss:\s+(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()):
            return int(found[1]) * 1024
    return 0
