"""Whether the samples of a batch affect each other.

Two samples A and B run alone, and as the batches ABB and BAA. Those two batches have the same
range, so dynamic quantization gives them the same scale, and only a real leak tells them apart.
A larger batch of both shows what happens only to later rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from onnxgate.domain.probes import Precision
from onnxgate_workers.engine.comparison.classes import as_scores
from onnxgate_workers.engine.comparison.measures import widened
from onnxgate_workers.engine.probes.probe import Family, Probe
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.sizes import large_batch
from onnxgate_workers.engine.values import Array, Value, Values, is_inexact

BATCHES = ("ABB", "BAA", "A", "B")

#: A leak counts above both of these shares: of the output's size, and of how far A is from B.
_LIMITS: dict[Precision, tuple[float, float]] = {
    "float32": (1e-4, 0),
    "float16": (2e-2, 0.1),
    "quantized": (2e-2, 0.1),
}


def batch_probes(samples: Samples, fixed: set[str], *, with_large: bool = False) -> Family:
    if (batch := samples.batch) is None:
        return
    shapes = next(samples.shape_choices(batch, 1))
    larger = next(samples.shape_choices(batch, 2))
    axes = {
        name: axis
        for name, shape in shapes.items()
        for axis, (one, two) in enumerate(zip(shape, larger[name], strict=True))
        if one != two
    }
    first = samples.resized(shapes)
    others = (samples.resized(shapes, case.inputs) for case in samples.cases[1:])
    varied = [name for name in axes if name not in fixed]
    second = samples.varied(next(others, first), varied, seed=3)
    rows = {"A": first, "B": second | {name: _smaller(second[name]) for name in varied}}
    large = "".join(islice(cycle("AABAB"), large_batch(samples, batch.size)))
    for letters in (*BATCHES, large) if with_large else BATCHES:
        feed = first | {
            name: np.concatenate([np.asarray(rows[each][name]) for each in letters], axis)
            for name, axis in axes.items()
        }
        how = (
            f"the batch [{', '.join(letters)}], where A is {samples.source} and B has other values"
        )
        yield [Probe(how, feed, sizes={batch.name: len(letters)}, batch=letters)]


def _smaller(value: Value) -> Value:
    """Another range shows a maximum taken over the batch. Whole numbers may be categories."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    return np.where(value == value.round(), value, value * value.dtype.type(0.75))


@dataclass(frozen=True)
class Leak:
    """How far one sample's output moves with its company."""

    between_batches: float
    from_alone: float
    contrast: float
    """Between the two samples."""
    scale: float
    is_exact: bool
    """Whether the output is a class or a count, which any rounding can flip."""
    alone: Array
    in_batch: Array
    batch: str
    """The letters of the batch that differs most from its samples alone."""

    def mixes(self, precision: Precision) -> bool:
        if self.is_exact and precision != "float32":
            return False
        moved = self.between_batches if precision == "quantized" else self.largest
        of_scale, of_contrast = _LIMITS[precision]
        return moved > max(of_scale * self.scale, of_contrast * self.contrast)

    @property
    def largest(self) -> float:
        return max(self.between_batches, self.from_alone)


def leak_of(output: str, results: Mapping[str, Values]) -> Leak | None:
    """None if a batch did not run, or the output has no axis that follows the batch."""
    tensors = [_tensor(results.get(letters, {}).get(output)) for letters in BATCHES]
    abb, baa, a, b = tensors
    if abb is None or baa is None or a is None or b is None or not a.size:
        return None
    if a.shape != b.shape or abb.shape != baa.shape or (axis := _batch_axis(a, abb, 3)) is None:
        return None
    rows = [
        (letters, letter, row)
        for letters, outputs in results.items()
        if (batch := _tensor(outputs.get(output))) is not None
        and _batch_axis(a, batch, len(letters)) == axis
        for letter, row in zip(letters, np.split(batch, len(letters), axis), strict=True)
    ]
    alone, together = {"A": a, "B": b}, {letter: row for _, letter, row in rows}
    letters, letter, in_batch = max(rows, key=lambda each: _gap(alone[each[1]], each[2]))
    is_exact = not is_inexact(a.dtype)
    return Leak(
        between_batches=max(_gap(together[each], row) for _, each, row in rows),
        from_alone=_gap(alone[letter], in_batch),
        contrast=_gap(a, b),
        scale=1 if is_exact else max(_gap(each, np.zeros_like(each)) for each in (a, b)),
        is_exact=is_exact,
        alone=alone[letter],
        in_batch=in_batch,
        batch=letters,
    )


def batch_faults(results: Mapping[str, Values], precision: Precision | None) -> Iterator[str]:
    """Why requests cannot be joined along the first axis. Random values have no `precision`."""
    if "A" in results and "ABB" not in results:
        yield "The model does not run a batch of 3."
    if not all(letters in results for letters in BATCHES):
        return
    for output in results["A"]:
        tensors = {letters: _tensor(results[letters][output]) for letters in BATCHES}
        wrong = [k for k, t in tensors.items() if t is not None and t.shape[:1] != (len(k),)]
        if wrong:
            shape = list(np.shape(np.asarray(tensors[wrong[0]])))
            yield f"Output `{output}` has the shape {shape} for a batch of {len(wrong[0])}."
        elif precision and (leak := leak_of(output, results)) and leak.mixes(precision):
            yield f"Output `{output}` of one sample depends on the other samples of its batch."


def _tensor(value: Value) -> Array | None:
    if isinstance(value, np.ndarray):
        return value
    scores = as_scores(value) if value else None
    return scores.matrix if scores else None


def _batch_axis(one: Array, batch: Array, count: int) -> int | None:
    if one.ndim != batch.ndim:
        return None
    changed = [axis for axis in range(one.ndim) if one.shape[axis] != batch.shape[axis]]
    grown = len(changed) == 1 and batch.shape[changed[0]] == count * one.shape[changed[0]]
    return changed[0] if grown else None


def _gap(first: Array, second: Array) -> float:
    """The largest difference of floats, or the share of other values that differ."""
    if not is_inexact(first.dtype):
        return float(np.mean(first != second))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(widened(first) - widened(second))).max())
