"""Seeded inputs from a signature, for when no real ones are available.

The graph gives hints about an input's values. The rest is found by trying a list of plans,
from the most varied inputs to the simplest, until the model runs.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import NamedTuple

import numpy as np

from onnxgate.domain.signature import Dimension, Port
from onnxgate_workers.engine.goldens.conversion import CONTAINER
from onnxgate_workers.engine.goldens.input_hints import Hint, input_hints
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Array, Value, Values, is_inexact, non_finite_kinds

_SIZES = (32, 512, 224, 8, 3, 1)
_RANKS = (2, 1, 4, 3)
_BATCHES = (1, 2, 3)
_SIZE_FACTORS = (1, 1.5, 2, 1.25)
_STANDARD_DEVIATIONS = (1, 1, 0.25, 4)
_MAX_VALUES = 2**22
_MAX_SETTING_SIZE = 4
_WORDS = ("red", "green", "blue", "north", "south", "one two", "A longer text.", "")

_Shapes = dict[str, list[int]]


class _Plan(NamedTuple):
    size: int
    """Of the dynamic dimensions that are not the batch."""
    rank: int
    """Of the inputs that declare none."""
    inner_batch: bool
    """Whether a state such as [2, ?, 128] follows the batch of the other inputs."""
    simplicity: int
    """0 for any values, 1 for positive floats and integers 0 and 1, 2 for integers that are 1."""


_PLANS = [_Plan(*choice) for choice in product(_SIZES, _RANKS, (True, False), range(3))]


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
        self._first_plan = 0
        self.cause = ""

    def feed(self, number: int) -> Values | None:
        """A feed that runs, from the plan that last worked or a later one."""
        tried = set()
        for index in range(self._first_plan, len(_PLANS)):
            plan = _PLANS[index]
            for shapes in _shape_choices(self._ports, plan, number):
                if (attempt := (str(shapes), plan.simplicity)) in tried:
                    continue
                tried.add(attempt)
                sampler = _Sampler(np.random.default_rng(number), shapes, plan.simplicity, number)
                feed = {
                    p.name: sampler.value(p.dtype, p, self._hints.get(p.name)) for p in self._ports
                }
                if self._works(feed):
                    self._first_plan = index
                    return feed
        return None

    def _works(self, feed: Values) -> bool:
        try:
            return not any(map(non_finite_kinds, self._run(feed).values()))
        except Unrunnable as error:
            self.cause = self.cause or error.detail
            return False


def _shape_choices(ports: Sequence[Port], plan: _Plan, number: int) -> Iterator[_Shapes]:
    """Shapes for one case, from the most varied to the plainest, without any that are huge."""
    batch = _BATCHES[number % len(_BATCHES)]
    one, other = (int(plan.size * _SIZE_FACTORS[number * k % len(_SIZE_FACTORS)]) for k in (1, 3))
    limit = max(_MAX_VALUES, 4 * _count(_shapes(ports, plan, 1, [1])))
    for rows, sizes in product((batch, 1), ([one, other], [one], [plan.size])):
        if _count(shapes := _shapes(ports, plan, rows, sizes)) <= limit:
            yield shapes


def _shapes(ports: Sequence[Port], plan: _Plan, batch: int, sizes: Sequence[int]) -> _Shapes:
    """Dimensions with one symbol get one size, as do nameless ones on the same axis."""
    declared = {p.name: [None] * plan.rank if p.shape is None else p.shape for p in ports}
    batch_axes = _batch_axes(declared, plan)
    known: dict[Dimension, int] = {declared[name][axis]: batch for name, axis in batch_axes.items()}
    next_sizes = cycle(sizes)

    def size_of(name: str, axis: int) -> int:
        if isinstance(size := declared[name][axis], int):
            return size
        if batch_axes.get(name) == axis:
            return batch
        if (symbol := size or axis) not in known:
            known[symbol] = next(next_sizes)
        return known[symbol]

    return {n: [size_of(n, axis) for axis in range(len(shape))] for n, shape in declared.items()}


def _batch_axes(declared: Mapping[str, Sequence[Dimension]], plan: _Plan) -> dict[str, int]:
    dynamic = {
        name: [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        for name, shape in declared.items()
    }
    leading = {name: 0 for name, axes in dynamic.items() if 0 in axes}
    if not leading or not plan.inner_batch:
        return leading
    uses = Counter(size for shape in declared.values() for size in shape if isinstance(size, str))
    only_dynamic = {name: axes[0] for name, axes in dynamic.items() if len(axes) == 1}
    return {
        n: axis for n, axis in only_dynamic.items() if uses[str(declared[n][axis])] < 2
    } | leading


def _count(shapes: _Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


@dataclass(frozen=True)
class _Sampler:
    random: np.random.Generator
    shapes: _Shapes
    simplicity: int
    number: int

    def value(self, dtype: str, port: Port, hint: Hint | None) -> Value:
        container = CONTAINER.fullmatch(dtype)
        if container is None:
            return self._tensor(dtype, port, hint)
        kind, inner = container.groups()
        if kind == "optional":
            return self.value(inner, port, hint)
        if kind == "sequence":
            return [self.value(inner, port, hint) for _ in range(2 + self.number % 2)]
        key_type, _, item_type = inner.partition(",")
        keys = hint.choices if hint else _WORDS if key_type == "string" else range(len(_WORDS))
        return {key: np.asarray(self._tensor(item_type, port, None).flat[0]) for key in keys}

    def _tensor(self, name: str, port: Port, hint: Hint | None) -> Array:
        dtype, shape = numpy_dtype(name), self.shapes[port.name]
        if dtype is None:
            raise Unrunnable(f"Cannot generate a {port.dtype} for input `{port.name}`.")
        if name == "string":
            words = [each for each in hint.choices if isinstance(each, str)] if hint else []
            return self._picked(np.array(words or _WORDS, object), shape)
        if is_inexact(dtype) and not (hint and hint.kind == "index"):
            return np.asarray(self._floats(shape)).astype(dtype)
        return np.asarray(self._integers(name, shape, hint)).astype(dtype)

    def _floats(self, shape: list[int]) -> Array:
        # A few numbers beside larger inputs are settings, such as scales and thresholds.
        is_setting = len(shape) < 2 and math.prod(shape) <= _MAX_SETTING_SIZE
        if is_setting and any(len(other) > 1 for other in self.shapes.values()):
            return self.random.uniform(0.5, 1, shape)
        if self.simplicity:
            return self.random.uniform(0.05, 0.95, shape)
        return (
            self.random.standard_normal(shape)
            * _STANDARD_DEVIATIONS[self.number % len(_STANDARD_DEVIATIONS)]
        )

    def _integers(self, dtype: str, shape: list[int], hint: Hint | None) -> Array:
        if hint is None or self.simplicity > 1:
            bound = {"bool": 2, "uint8": 256, "int8": 128}.get(dtype, 10)
            low, high = [(0, bound), (0, 2), (1, 2)][self.simplicity]
            return self.random.integers(low, high, shape)
        if hint.kind == "index":
            return self.random.integers(0, hint.rows, shape)
        if hint.kind == "choice":
            numbers = [each for each in hint.choices if isinstance(each, int)]
            return self._picked(np.array(numbers or [0, 1]), shape)
        if hint.kind == "mask":
            lengths = self._lengths(shape[:-1], shape[-1] if shape else 1)
            return (np.arange(shape[-1] if shape else 1) < lengths[..., None]).reshape(shape)
        longest = min((other[1] for other in self.shapes.values() if len(other) > 1), default=1)
        return self._lengths(shape, longest)

    def _lengths(self, shape: list[int], longest: int) -> Array:
        """As in a padded batch: the first sequence fills it, and the others are shorter."""
        lengths = np.asarray(self.random.integers((longest + 1) // 2, longest + 1, shape))
        lengths.flat[:1] = longest
        return lengths

    def _picked(self, choices: Array, shape: list[int]) -> Array:
        return choices[self.random.integers(0, len(choices), math.prod(shape))].reshape(shape)
