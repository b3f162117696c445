"""Seeded inputs from a signature, for when no real ones are available.

The graph gives hints about an input's values. The rest is found by trying a list of plans,
from the most varied inputs to the simplest, until the model runs.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle, islice, product
from typing import NamedTuple

import numpy as np

from onnxgate.domain.signature import Dimension, Port
from onnxgate_workers.engine.goldens.dimensions import (
    Shapes,
    formula_of,
    is_named_total,
    symbols_of,
)
from onnxgate_workers.engine.goldens.input_hints import Hint, input_hints
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.goldens.sampler import Range, Sampler
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Values, non_finite_kinds

#: The last is a multiple of the usual frames of audio, such as 160 and 400 samples.
_SIZES = (32, 512, 224, 8, 3, 1, 4800)
_RANKS = (2, 1, 4, 3)
_BATCHES = (1, 2, 3)
_SIZE_FACTORS = (1, 1.5, 2, 1.25)
_MAX_VALUES = 2**22
_RANGES: tuple[Range, ...] = (
    (0.05, 0.95),
    (1.05, 4),
    (-0.95, -0.05),
    (-4, -1.05),
    (20, 80),
    (-80, -20),
    (0.001, 0.02),
    (500, 2000),
)
_MAX_RANGE_TRIES = 100


class _Plan(NamedTuple):
    size: int
    """Of the dynamic dimensions that are not the batch."""
    rank: int
    """Of the inputs that declare none."""
    batch: str
    """`first` axes; these and the `inner` one of a state such as [2, ?, 128]; or `none`."""
    beyond_sum: int | None
    """How far a total length, as that of a mask, exceeds the sum of the other lengths."""
    simplicity: int


_PLANS = [
    _Plan(*choice)
    for choice in product(_SIZES, _RANKS, ("inner", "first", "none"), (0, 1, None), range(3))
]


def generate_cases(
    ports: Sequence[Port],
    run: Callable[[Values], Values],
    count: int,
    model: OnnxModel | None = None,
) -> list[GoldenCase]:
    """Up to `count` different cases on which `run` gives finite outputs. Raises if none does."""
    search = _Search(ports, run, input_hints(model) if model else {})
    cases: dict[bytes, GoldenCase] = {}
    for number in range(count):
        if (feed := search.feed(number)) is None:
            break
        case = GoldenCase(f"generated_{len(cases)}", feed, generated=True)
        cases.setdefault(case.inputs_digest(), case)
    if not cases:
        raise Unrunnable(
            f"No generated input gives finite outputs, so upload real ones. {search.cause}".strip()
        )
    return list(cases.values())


class _Search:
    def __init__(
        self, ports: Sequence[Port], run: Callable[[Values], Values], hints: Mapping[str, Hint]
    ) -> None:
        self._ports = ports
        self._run = run
        self._hints = hints
        self._masks = [name for name, hint in hints.items() if hint.kind == "mask"]
        self._first_plan = 0
        self._ranges: dict[str, Range] = {}
        self._other_ranges = islice(_range_choices(ports), _MAX_RANGE_TRIES)
        self.cause = ""

    def feed(self, number: int) -> Values | None:
        """A feed that runs, from the plan that last worked or a later one."""
        tried = set()
        for index in range(self._first_plan, len(_PLANS)):
            plan = _PLANS[index]
            for shapes in _shape_choices(self._ports, self._masks, plan, number):
                if (attempt := (str(shapes), plan.simplicity)) in tried:
                    continue
                tried.add(attempt)
                if (feed := self._finite_feed(shapes, plan.simplicity, number)) is not None:
                    self._first_plan = index
                    return feed
        return None

    def _finite_feed(self, shapes: Shapes, simplicity: int, number: int) -> Values | None:
        """Where the shapes run and even plain values give NaN, try other ranges of floats."""
        ranges: dict[str, Range] | None = self._ranges
        while ranges is not None:
            sampler = Sampler(np.random.default_rng(number), shapes, simplicity, number, ranges)
            feed = {p.name: sampler.value(p.dtype, p, self._hints.get(p.name)) for p in self._ports}
            try:
                if not any(map(non_finite_kinds, self._run(feed).values())):
                    self._ranges = ranges
                    return feed
            except Unrunnable as error:
                self.cause = self.cause or error.detail
                return None
            ranges = next(self._other_ranges, None) if simplicity == 2 else None
        return None


def _range_choices(ports: Sequence[Port]) -> Iterator[dict[str, Range]]:
    """One range for all float inputs, then another for one of them, then any for the first few."""
    names = [port.name for port in ports if "float" in port.dtype]
    if names:
        yield from (dict.fromkeys(names, each) for each in _RANGES)
    if len(names) > 1:
        yield from ({name: each} for each in _RANGES[1:4] for name in names)
        for ranges in product(_RANGES[:4], repeat=min(len(names), 3)):
            yield dict(zip(names, ranges, strict=False))


def _shape_choices(
    ports: Sequence[Port], masks: Sequence[str], plan: _Plan, number: int
) -> Iterator[Shapes]:
    """Shapes for one case, from the most varied to the plainest, without any that are huge."""
    batch = _BATCHES[number % len(_BATCHES)]
    one, other = (int(plan.size * _SIZE_FACTORS[number * k % len(_SIZE_FACTORS)]) for k in (1, 3))
    limit = max(_MAX_VALUES, 4 * _count(_shapes(ports, masks, plan, 1, [1])))
    for rows, sizes in product((batch, 1), ([one, other], [one], [plan.size])):
        if _count(shapes := _shapes(ports, masks, plan, rows, sizes)) <= limit:
            yield shapes


def _shapes(
    ports: Sequence[Port], masks: Sequence[str], plan: _Plan, batch: int, sizes: Sequence[int]
) -> Shapes:
    """Dimensions with one symbol get one size, as do nameless ones on the same axis."""
    declared = {p.name: [None] * plan.rank if p.shape is None else p.shape for p in ports}
    symbols, batch_axes = symbols_of(ports), _batch_axes(declared, plan)
    batches = {declared[name][axis]: batch for name, axis in batch_axes.items()}
    lengths: dict[Dimension, int] = {}
    uses = Counter(size for shape in declared.values() for size in shape)
    next_sizes = cycle(sizes)

    def length_of(symbol: Dimension) -> int:
        if symbol not in batches and symbol not in lengths:
            lengths[symbol] = next(next_sizes)
        return (batches | lengths)[symbol]

    def is_total(name: str, axis: int) -> bool:
        size = declared[name][axis]
        ends_mask = name in masks and axis == len(declared[name]) - 1
        return is_named_total(size) or (ends_mask and bool(size) and uses[size] == 1)

    def size_of(name: str, axis: int) -> int:
        if isinstance(size := declared[name][axis], int):
            return size
        if formula := formula_of(size, symbols):
            return max(formula.size(length_of), 1)
        if batch_axes.get(name) == axis:
            return batch
        if is_total(name, axis) and lengths and plan.beyond_sum is not None:
            return sum(lengths.values()) + plan.beyond_sum
        return length_of(size or axis)

    axes = {name: range(len(shape)) for name, shape in declared.items()}
    totals_last = sorted(declared, key=lambda n: any(is_total(n, axis) for axis in axes[n]))
    return {name: [size_of(name, axis) for axis in axes[name]] for name in totals_last}


def _batch_axes(declared: Mapping[str, Sequence[Dimension]], plan: _Plan) -> dict[str, int]:
    dynamic = {
        name: [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        for name, shape in declared.items()
    }
    leading = {name: 0 for name, axes in dynamic.items() if 0 in axes}
    if not leading or plan.batch != "inner":
        return {} if plan.batch == "none" else leading
    uses = Counter(size for shape in declared.values() for size in shape if isinstance(size, str))
    only_dynamic = {name: axes[0] for name, axes in dynamic.items() if len(axes) == 1}
    return {
        n: axis for n, axis in only_dynamic.items() if uses[str(declared[n][axis])] < 2
    } | leading


def _count(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))
