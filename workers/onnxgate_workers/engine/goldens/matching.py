"""Whether cases are the ones that are stored, however their rows are grouped into blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import chain, repeat, zip_longest

import numpy as np

from onnxgate_workers.engine.goldens.columns import as_text, row_of
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.values import (
    Array,
    Value,
    Values,
    dtype_text,
    kind_of,
    leaves,
    value_digest,
)

_DIGEST = np.dtype(np.uint64)
_MAX_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Novelty:
    """For each row of a case, how it differs from the stored rows."""

    inputs: Array
    expectations: Array
    slices: list[str]
    """The slices in which a row with stored inputs has another value, or that it had not."""


class StoredRows:
    """Digests of the stored cases: one for each row's inputs, and one for each fact about them.

    A block's rows are hashed only if a case comes that is not a whole stored block.
    """

    def __init__(self, cases: Callable[[], Iterable[GoldenCase]]) -> None:
        self._cases = cases
        self._blocks: set[bytes] = set()
        self._singles = bytearray()
        for case in cases():
            if case.rows is None:
                self._singles += _all_digests(case)
            else:
                self._blocks.update(_block_digests(case))

    @cached_property
    def _digests(self) -> Array:
        blocks = (case for case in self._cases() if case.rows is not None) if self._blocks else ()
        digests = b"".join([self._singles, *map(_all_digests, blocks)])
        return np.sort(np.frombuffer(digests, _DIGEST))

    def compare(self, case: GoldenCase) -> Novelty:
        if case.rows is not None and self._blocks.issuperset(_block_digests(case)):
            return Novelty(np.zeros(case.count, bool), np.zeros(case.count, bool), [])
        inputs, facts = _digests(case)
        new = self._lacks(inputs)
        expectations, slices = np.zeros(case.count, bool), []
        for (role, name), digests in facts.items():
            differs = self._lacks(digests) & ~new
            if role != "slice":
                expectations |= differs
            elif differs.any():
                slices.append(name)
        return Novelty(new, expectations, slices)

    def _lacks(self, digests: list[bytes]) -> Array:
        wanted = np.frombuffer(b"".join(digests), _DIGEST)
        places = np.searchsorted(self._digests, wanted)
        return np.asarray(self._digests.take(places, mode="clip") != wanted)


def is_repeat(new: Iterable[GoldenCase], old: Iterable[GoldenCase]) -> bool:
    """The same rows in the same order. A download supplies the outputs that were once recorded."""
    return all(
        ours and theirs and ours[0] == theirs[0] and ours[1] in ({}, theirs[1])
        for ours, theirs in zip_longest(_rows(new), _rows(old))
    )


def _rows(cases: Iterable[GoldenCase]) -> Iterator[tuple[object, dict[str, int]]]:
    for case in cases:
        inputs, facts = _digests(case)
        for row, digests in enumerate(zip(inputs, *facts.values(), strict=True)):
            yield (case.row_name(row), case.generated, set(digests)), case.recorded


def _all_digests(case: GoldenCase) -> bytes:
    inputs, facts = _digests(case)
    return b"".join(chain(inputs, *facts.values()))


def _block_digests(case: GoldenCase) -> Iterator[bytes]:
    """As `_digests`, for all of a block's rows at once."""
    yield (inputs := case.inputs_digest())
    for role, values in (("output", case.outputs), ("label", case.labels), ("slice", case.slices)):
        for name, value in values.items():
            gaps = case.unlabelled.get(name) if role == "label" else None
            yield f"{role} {name}".encode() + inputs + value_digest([value, gaps])


def _digests(case: GoldenCase) -> tuple[list[bytes], dict[tuple[str, str], list[bytes]]]:
    """For each row: a digest of its inputs, and one of those with each output, label and slice."""
    columns = (_bytes(case, name, case.inputs[name]) for name in sorted(case.inputs))
    inputs = _hashed(repeat(b"", case.count), *(part for column in columns for part in column))
    parts: dict[str, Values] = {
        "output": case.outputs,
        "label": {name: _comparable(labels) for name, labels in case.labels.items()},
        "slice": {name: as_text(values).reshape(-1) for name, values in case.slices.items()},
    }
    facts = {
        (role, name): _hashed(inputs, *_bytes(case, f"{role} {name}", value))
        for role, values in parts.items()
        for name, value in values.items()
    }
    for name, gaps in case.unlabelled.items():  # a missing label says no more than the inputs
        if labels := facts.get(("label", name)):
            for row in np.flatnonzero(gaps):
                labels[row] = inputs[row]
    return inputs, facts


def _comparable(labels: Value) -> Value:
    """The label `2` is `2.0` in a column that also holds `2.5`."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf":
        wide = labels.astype(np.float64) + 0.0
        return wide if (np.abs(wide) < _MAX_EXACT_FLOAT).all() else labels
    return labels


def _bytes(case: GoldenCase, name: str, value: Value) -> Iterator[Iterable[bytes]]:
    """Columns with bytes for each row: first the value's form, then each of its tensors."""
    row = value if case.rows is None else row_of(value, 0)
    tensors = [(path, dtype_text(tensor), tensor.shape) for path, tensor in leaves(row)]
    form = name, kind_of(row), len(row) if isinstance(row, list) else None, tensors
    yield repeat(repr(form).encode(), case.count)
    for _, tensor in leaves(value):
        if tensor.dtype == object:
            yield [repr(texts).encode() for texts in tensor.reshape(case.count, -1).tolist()]
        elif tensor.size:
            yield np.frombuffer(tensor.tobytes(), f"V{tensor.nbytes // case.count}").tolist()


def _hashed(*columns: Iterable[bytes]) -> list[bytes]:
    rows = map(b"".join, zip(*columns, strict=True))
    return [blake2b(row, digest_size=_DIGEST.itemsize).digest() for row in rows]
