"""The few golden cases that probes start from, and inputs that differ from them in one way."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onnxgate.domain.signature import Dimension, Port
from onnxgate_workers.engine.goldens.dimensions import (
    Shapes,
    formula_of,
    is_named_total,
    symbols_of,
)
from onnxgate_workers.engine.goldens.input_hints import Hint
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.goldens.sampler import Sampler
from onnxgate_workers.engine.values import Array, Values

_NO_BATCH = re.compile(r"seq|len|time|frame|step|token|height|width|^[hwtls]$", re.IGNORECASE)
_BATCH = re.compile(r"batch", re.IGNORECASE)


class Axis(NamedTuple):
    input: str
    position: int
    symbol: Dimension
    size: int


@dataclass(frozen=True)
class Variable:
    """A dynamic dimension: the axes that are declared to have one size."""

    axes: tuple[Axis, ...]

    @property
    def name(self) -> str:
        first = self.axes[0]
        return str(first.symbol or f"{first.input}[{first.position}]")

    @property
    def size(self) -> int:
        return self.axes[0].size

    @property
    def inputs(self) -> set[str]:
        return {axis.input for axis in self.axes}


@dataclass(frozen=True)
class Samples:
    ports: Sequence[Port]
    """The inputs, narrowed to what both versions accept."""
    hints: Mapping[str, Hint]
    cases: Sequence[GoldenCase]
    """Probes are made from the first."""

    @property
    def base(self) -> Values:
        return self.cases[0].inputs

    @property
    def source(self) -> str:
        return f"case `{self.cases[0].name}`"

    @cached_property
    def tensors(self) -> dict[str, Array]:
        names = (port.name for port in self.ports)
        return {n: value for n in names if isinstance(value := self.base.get(n), np.ndarray)}

    @cached_property
    def variables(self) -> list[Variable]:
        """Without those that a formula gives, or that only a mask has."""
        groups: dict[object, list[Axis]] = {}
        for axis in self.axes:
            if not formula_of(axis.symbol, self._symbols):
                groups.setdefault((axis.symbol, axis.size) if axis.symbol else axis, []).append(
                    axis
                )
        variables = [Variable(tuple(axes)) for axes in groups.values()]
        return [each for each in variables if not all(map(self._is_mask, each.inputs))] or variables

    @cached_property
    def batch(self) -> Variable | None:
        named = (
            each for each in self.variables if _BATCH.search(each.name) and each.axes[0].symbol
        )
        leading = (
            each
            for each in self.variables
            if each.axes[0].position == 0 and not _NO_BATCH.search(str(each.axes[0].symbol or ""))
        )
        return next(named, None) or next(leading, None)

    @cached_property
    def lengths(self) -> list[Variable]:
        """The variables that are not the batch, and do not move with it."""
        moving = self.linked(self.batch) if self.batch else set()
        return [each for each in self.variables if not moving.issuperset(each.axes)]

    @property
    def probed(self) -> list[Variable]:
        return [self.batch, *self.lengths] if self.batch else self.lengths

    def linked(self, variable: Variable) -> set[Axis]:
        """Its axes, and one of equal size in each other input, unless a name tells them apart."""
        found, first = set(variable.axes), variable.axes[0]
        for name in self.tensors.keys() - variable.inputs:
            equal = [
                axis
                for axis in self.axes
                if (axis.input, axis.size) == (name, first.size)
                and not formula_of(axis.symbol, self._symbols)
                and not any(other.symbol == axis.symbol for other in self._named_axes(variable))
            ]
            in_place = [axis for axis in equal if axis.position == first.position]
            nameless = [axis for axis in equal if not (axis.symbol and first.symbol)]
            found.update((in_place or nameless)[:1])
        return found

    def shape_choices(self, variable: Variable, size: int) -> Iterator[Shapes]:
        """Ways to change a dimension, since a signature does not state every dependency."""
        linked = self.linked(variable)
        totals = {
            axis
            for axis in self.axes
            if self._may_be_total(axis)
            and axis.size > variable.size
            and variable != self.batch
            and not formula_of(axis.symbol, self._symbols)
        }
        equal = {axis for axis in self.axes if axis.size == variable.size}
        choices = [linked | totals, linked, set(variable.axes), equal]
        for index, axes in enumerate(choices):
            if axes not in choices[:index]:
                yield self.shapes(axes, size - variable.size)

    def shapes(self, axes: Iterable[Axis], growth: int) -> Shapes:
        """The first sample's shapes, with these axes and the formulas that use them grown."""
        shapes = {name: list(tensor.shape) for name, tensor in self.tensors.items()}
        before = defaultdict(lambda: 1, {axis.symbol: axis.size for axis in self.axes})
        after = before | {axis.symbol: axis.size + growth for axis in axes}
        for axis in self.axes:
            if formula := formula_of(axis.symbol, self._symbols):
                new, old = formula.size(after.__getitem__), formula.size(before.__getitem__)
                shapes[axis.input][axis.position] = max(axis.size + new - old, 0)
            elif axis in axes:
                shapes[axis.input][axis.position] += growth
        return shapes

    def resized(self, shapes: Shapes, feed: Values | None = None) -> Values:
        """A feed with other shapes. An input that holds the length of another one follows it."""
        feed = dict(feed or self.base)
        with_batch = self.linked(self.batch) if self.batch else set()
        changes = {
            axis.size: new
            for axis in self.axes
            if axis not in with_batch and (new := shapes[axis.input][axis.position]) != axis.size
        }
        sampler = Sampler(np.random.default_rng(0), shapes)
        for name, shape in shapes.items():
            tensor, hint = np.asarray(feed[name]), self.hints.get(name)
            if (length := _new_length(tensor, hint, changes)) is not None:
                feed[name] = np.full(shape, length, tensor.dtype)
            elif list(tensor.shape) != shape:
                feed[name] = sampler.like(name, tensor, hint)
        return feed

    def varied(self, feed: Values, names: Iterable[str], seed: int = 1) -> Values:
        """A feed with other values for some inputs."""
        sampler = Sampler(np.random.default_rng(seed), {})
        return feed | {
            name: sampler.other_than(np.asarray(feed[name]), self._hint(name)) for name in names
        }

    def starting_from(self, feed: Values) -> "Samples":
        return replace(self, cases=[replace(self.cases[0], inputs=feed)])

    def count(self, shapes: Shapes | None = None) -> int:
        """How many values the first sample has, or would have in these shapes."""
        return sum(map(math.prod, (shapes or self.shapes((), 0)).values()))

    @cached_property
    def axes(self) -> list[Axis]:
        return [
            Axis(port.name, position, symbol, size)
            for port in self.ports
            if (tensor := self.tensors.get(port.name)) is not None
            for position, (symbol, size) in enumerate(
                zip(port.shape or [None] * tensor.ndim, tensor.shape, strict=False)
            )
            if not isinstance(symbol, int)
        ]

    @cached_property
    def _symbols(self) -> set[str]:
        return symbols_of(self.ports)

    def _named_axes(self, variable: Variable) -> Iterator[Axis]:
        """The named axes of a variable's inputs: these are declared to be something else."""
        return (axis for axis in self.axes if axis.symbol and axis.input in variable.inputs)

    def _may_be_total(self, axis: Axis) -> bool:
        is_last = axis.position == self.tensors[axis.input].ndim - 1
        return is_named_total(axis.symbol) or (is_last and self._is_mask(axis.input))

    def _hint(self, name: str) -> Hint | None:
        """Where the graph does not tell, integers that match a length are taken for lengths."""
        tensor = self.tensors[name]
        if name in self.hints or tensor.dtype.kind not in "iu" or tensor.ndim > 1:
            return self.hints.get(name)
        sizes = {each.size for each in self.lengths if name not in each.inputs} - {0, 1}
        return Hint("lengths") if tensor.max(initial=0) in sizes else None

    def _is_mask(self, name: str) -> bool:
        return name in self.hints and self.hints[name].kind == "mask"


def _new_length(tensor: Array, hint: Hint | None, changes: Mapping[int, int]) -> int | None:
    if tensor.dtype.kind not in "iu" or tensor.ndim > 1 or not tensor.size or not changes:
        return None
    longest = int(tensor.max())
    if hint is None:
        return changes.get(longest) if longest > 1 else None
    return changes.get(longest, min(changes.values())) if hint.kind == "lengths" else None
