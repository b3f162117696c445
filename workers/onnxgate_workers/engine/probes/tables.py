"""Probes that read the rows of a table which the samples leave out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from onnxgate_workers.engine.goldens.input_hints import Hint
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.walk import all_tensors
from onnxgate_workers.engine.probes.probe import Family, Probe, Reach, TryControl
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.sizes import at_size
from onnxgate_workers.engine.values import Array, is_inexact

_VALUES_PER_PROBE = 64
_MAX_SWEEPS, _SPREAD_SWEEPS = 8, 3
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Table:
    """The values that one input can take."""

    input: str
    values: Array
    shared: Array
    """Those of them that the candidate takes too."""
    changed: Array | None
    """Those whose rows differ in the two files, the most changed first. None if not compared."""
    singled_out: Array
    """Those that only the candidate compares something with."""


def shared_hints(control: Mapping[str, Hint], candidate: Mapping[str, Hint]) -> dict[str, Hint]:
    """The control's hints, without the values for which the candidate has no row."""
    shared = dict(control)
    for name, hint in control.items():
        if (other := candidate.get(name)) and other.kind == hint.kind:
            choices = tuple(filter(set(other.choices).__contains__, hint.choices))
            shared[name] = Hint(hint.kind, min(hint.rows, other.rows), choices or hint.choices)
    return shared


def tables_of(
    control: Mapping[str, Hint],
    candidate: Mapping[str, Hint],
    models: tuple[OnnxModel, OnnxModel] | None,
    new_limits: Sequence[int],
) -> Iterator[Table]:
    """`models` are the control and the candidate, if their rows should be equal."""
    shared = shared_hints(control, candidate)
    for name, hint in control.items():
        if len(values := hint.values) > 1:
            changed, other = None, candidate.get(name, hint)
            rows = (each.offset + len(each.values) for each in (hint, other))
            if models and (changes := _row_changes(*models, *rows)) is not None:
                changes = changes[hint.offset :]
                changed = values[np.argsort(-changes, kind="stable")[: np.count_nonzero(changes)]]
            both = shared[name].values
            singled_out = both[np.isin(both, new_limits if models else [])]
            yield Table(name, values, both, changed, singled_out)


def table_probes(samples: Samples, table: Table, control: TryControl) -> Family:
    larger = _with_room(samples, table.input, control)
    tensor = np.asarray(larger.feed[table.input])
    if not tensor.size:
        return

    def reading(values: Array, which: str, reach: Reach = "near") -> list[Probe]:
        how = f"{samples.source} with `{table.input}` filled with {which}"
        filled = np.resize(values, tensor.shape).astype(tensor.dtype)
        return [Probe(how, larger.feed | {table.input: filled}, reach, larger.sizes)]

    if table.changed is not None:
        # One changed row among many can be too slight to see, so the first fills the whole input.
        for count in dict.fromkeys(min(n, len(table.changed)) for n in (1, 8, tensor.size)):
            if len(values := table.changed[:count]):
                yield reading(values, f"{_listed(values)}, whose rows differ in the two files")
    if len(values := table.singled_out[: tensor.size]):
        yield reading(values, f"{_listed(values)}, which only this version tests for")
    if len(shared := table.shared) < len(table.values):
        lost = np.setdiff1d(table.values, shared)[-tensor.size :]
        yield reading(lost, _listed(lost), "beyond_table")
    if len(shared) <= _MAX_SWEEPS * tensor.size:
        blocks = np.array_split(shared, min(len(shared), _MAX_SWEEPS) or 1)
    else:
        sweeps = _SPREAD_SWEEPS if tensor.size >= _VALUES_PER_PROBE else _MAX_SWEEPS
        spread = np.linspace(0, len(shared) - 1, sweeps * tensor.size).astype(int)
        blocks = np.array_split(shared[spread], sweeps)
    for block in reversed(blocks):
        yield reading(block, _listed(block))


def _with_room(samples: Samples, name: str, control: TryControl) -> Probe:
    """The sample, longer or in a larger batch, so that one probe reads many rows."""
    growth = math.ceil(_VALUES_PER_PROBE / max(samples.tensors[name].size, 1))
    variables = [*samples.lengths, *filter(None, [samples.batch])] if growth > 1 else []
    larger = (
        probe
        for factor in (growth, 2)
        for variable in variables
        if name in variable.inputs
        for probe in at_size(samples, variable, variable.size * factor)
    )
    return next((probe for probe in larger if control(probe)), Probe("", samples.base))


def _listed(values: Array) -> str:
    texts = [repr(value) for value in values.tolist()]
    if len(texts) <= 3:
        return ", ".join(texts)
    return f"{len(texts)} values ({texts[0]}, {texts[1]} … {texts[-1]})"


def _row_changes(
    control: OnnxModel, candidate: OnnxModel, rows: int, new_rows: int
) -> Array | None:
    """Each row's largest change, in all weights that have one row per value. None if none has."""
    before, after = _with_rows(control, rows), _with_rows(candidate, new_rows)
    changes, found = np.zeros(min(rows, new_rows)), False
    for (axis, *form), olds in before.items():
        news = after.get((axis, *form), {})
        renamed = iter([tensor for name, tensor in news.items() if name not in olds])
        for name, old in olds.items():
            if (new := news.get(name) or next(renamed, None)) is None:
                continue
            ours, theirs = control.payload(old), candidate.payload(new)
            if not (ours and theirs and ours.content.same_as(theirs.content)):
                first = np.moveaxis(control.array(old), axis, 0)[: len(changes)]
                second = np.moveaxis(candidate.array(new), axis, 0)[: len(changes)]
                if is_inexact(first.dtype) != is_inexact(second.dtype):
                    continue  # one of them is quantized
                changes = np.maximum(changes, _largest_by_row(first, second))
            found = True
    return changes if found else None


def _with_rows(model: OnnxModel, rows: int) -> dict[tuple[int, ...], dict[str, TensorProto]]:
    """Weights with an axis of this size, by that axis and their other sizes."""
    found: dict[tuple[int, ...], dict[str, TensorProto]] = defaultdict(dict)
    for name, tensor in all_tensors(model.proto):
        if rows in (dims := list(tensor.dims)) and tensor.data_type != TensorProto.STRING:
            axis = dims.index(rows)
            found[axis, *dims[:axis], *dims[axis + 1 :]][name] = tensor
    return found


def _largest_by_row(first: Array, second: Array) -> Array:
    parts = []
    for start in range(0, len(first), _ROWS_AT_ONCE):
        ours, theirs = (
            t[start : start + _ROWS_AT_ONCE].astype(np.float32) for t in (first, second)
        )
        with np.errstate(all="ignore"):
            errors = np.where(ours == theirs, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf))
        parts.append(errors.reshape(len(ours), -1).max(axis=1, initial=0))
    return np.concatenate(parts)
