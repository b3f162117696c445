"""Draw the values of one input: from nothing but its type, or near a sample of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.goldens.conversion import CONTAINER
from onnxgate_workers.engine.goldens.dimensions import Shapes
from onnxgate_workers.engine.goldens.input_hints import Hint
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Array, Value, is_inexact

Range = tuple[float, float]

_STANDARD_DEVIATIONS = (1, 1, 0.25, 4)
_MAX_SETTING_SIZE = 4
_WORDS = ("red", "green", "blue", "north", "south", "one two", "A longer text.", "")


@dataclass(frozen=True)
class Sampler:
    random: np.random.Generator
    shapes: Shapes
    simplicity: int = 0
    """0 for any values, 1 for positive floats and integers 0 and 1, 2 for integers that are 1."""
    number: int = 0
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """For the float inputs that are valid only there."""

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

    def like(self, name: str, sample: Array, hint: Hint | None) -> Array:
        """Values of the sample's kind, in this sampler's shape for the input."""
        shape = self.shapes[name]
        if not sample.size or (hint and hint.kind == "mask"):
            return np.full(shape, "" if sample.dtype == object else 1, sample.dtype)
        if sample.dtype == object or (hint and hint.kind in ("index", "choice")):
            return _picked(self.random, sample.ravel(), shape)
        values = _stretched(sample, shape)
        return self._noisy(values) if _is_continuous(sample) else values

    def other_than(self, sample: Array, hint: Hint | None) -> Array:
        """Values that differ from the sample's and are as valid, as far as that can be told."""
        if not sample.size:
            return sample
        if hint and hint.kind == "lengths":
            return np.asarray(np.maximum(sample // 2, 1), sample.dtype)
        if hint and len(hint.values) > 1:
            return _picked(self.random, hint.values, sample.shape).astype(sample.dtype)
        if is_inexact(sample.dtype) and not sample.any():
            return np.asarray(self.random.uniform(0, 0.5, sample.shape), sample.dtype)
        if _is_continuous(sample) or (is_inexact(sample.dtype) and not hint and sample.all()):
            return self._noisy(sample)
        if _is_binary(sample):
            return _padded(sample)
        if sample.dtype == object or (sample != sample.flat[0]).any():
            return _picked(self.random, sample.ravel(), sample.shape)
        return np.asarray(sample + sample.dtype.type(1))

    def _noisy(self, values: Array) -> Array:
        """Each value keeps its sign and roughly its size, because columns have their own units."""
        wide = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
        noisy = np.asarray(wide * self.random.uniform(0.5, 1.5, values.shape))
        finite = wide[np.isfinite(wide)].real
        if values.dtype.kind != "c" and finite.size and finite.min() < finite.max():
            noisy = noisy.clip(finite.min(), finite.max())
            noisy = noisy.round() if (finite == finite.round()).all() else noisy
        with np.errstate(all="ignore"):
            return np.where(np.isfinite(wide), noisy, wide).astype(values.dtype)

    def _tensor(self, name: str, port: Port, hint: Hint | None) -> Array:
        dtype, shape = numpy_dtype(name), self.shapes[port.name]
        if dtype is None:
            raise Unrunnable(f"Cannot generate a {port.dtype} for input `{port.name}`.")
        if name == "string":
            words = [each for each in hint.choices if isinstance(each, str)] if hint else []
            return _picked(self.random, np.array(words or _WORDS, object), shape)
        if is_inexact(dtype) and not (hint and hint.kind == "index"):
            return np.asarray(self._floats(port.name, shape)).astype(dtype)
        return np.asarray(self._integers(name, shape, hint)).astype(dtype)

    def _floats(self, name: str, shape: list[int]) -> Array:
        if name in self.ranges:
            return self.random.uniform(*self.ranges[name], shape)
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
            return _picked(self.random, np.array(numbers or [0, 1]), shape)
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


def _picked(random: np.random.Generator, choices: Array, shape: Sequence[int]) -> Array:
    return choices[random.integers(0, len(choices), math.prod(shape))].reshape(shape)


def _stretched(sample: Array, shape: Sequence[int]) -> Array:
    """Each value repeated or left out, which keeps patterns such as padding at the end."""
    for axis, size in enumerate(shape):
        sample = sample.take(np.arange(size) * sample.shape[axis] // max(size, 1), axis)
    return sample


def _padded(sample: Array) -> Array:
    """A change of the last values only, so that a mask keeps a token."""
    if sample.ndim == 0 or sample.shape[-1] == 1:
        return np.asarray(sample == 0, sample.dtype)
    changed, half = sample.copy(), (sample.shape[-1] + 1) // 2
    is_padded = (sample != sample[..., :1]).any()
    changed[..., half if not is_padded else 0 :] = 1 if is_padded else sample[..., :1] == 0
    return changed


def _is_binary(sample: Array) -> bool:
    return sample.dtype != object and bool(((sample == 0) | (sample == 1)).all())


def _is_continuous(sample: Array) -> bool:
    return (is_inexact(sample.dtype) or sample.dtype == np.uint8) and not _is_binary(sample)
