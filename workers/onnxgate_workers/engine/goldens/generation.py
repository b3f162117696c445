"""Seeded inputs from a signature, for when no real ones are at hand."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.goldens.pack import Case
from onnxgate_workers.engine.model.interface import numpy_dtype
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Array, Values, is_inexact, non_finite_kinds

_SIZES = (8, 3, 32, 512, 1)
_INTEGER_BOUNDS = (100, 2)


def generate_cases(
    ports: Sequence[Port], run: Callable[[Values], Values], count: int
) -> list[Case]:
    """Up to `count` cases on which `run` gives finite outputs. Raises if it finds none."""
    cause = ""
    for size, bound in product(_SIZES, _INTEGER_BOUNDS):
        cases = []
        for number in range(count):
            random = np.random.default_rng(number)
            feed: Values = {p.name: _array(p, random, 1 + number % 2, size, bound) for p in ports}
            try:
                outputs = run(feed)
            except Unrunnable as error:
                cause = error.detail
                continue
            if not any(map(non_finite_kinds, outputs.values())):
                cases.append(Case(f"generated_{number}", feed, generated=True))
        if cases:
            return cases
    raise Unrunnable(f"No generated input gives finite outputs. {cause}".strip())


def _array(port: Port, random: np.random.Generator, batch: int, size: int, bound: int) -> Array:
    dtype = numpy_dtype(port.dtype)
    if dtype is None:
        raise Unrunnable(f"Cannot generate a {port.dtype} for input `{port.name}`.")
    shape = [
        dimension if isinstance(dimension, int) else size if axis else batch
        for axis, dimension in enumerate([None] if port.shape is None else port.shape)
    ]
    if is_inexact(dtype):
        return np.asarray(random.standard_normal(shape)).astype(dtype)
    integers = np.asarray(random.integers(0, 2 if port.dtype == "bool" else bound, shape))
    return integers.astype(str).astype(object) if port.dtype == "string" else integers.astype(dtype)
