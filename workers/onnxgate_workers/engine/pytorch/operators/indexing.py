"""Operators that read or write by position."""

from math import prod
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Family
from onnxgate_workers.engine.pytorch.operators.arguments import Ints, along, ints

Reduction = Literal["none", "add", "mul", "max", "min"]


def slice_of(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    count = len(ints(starts))
    dims, strides = ints(axes) or range(count), ints(steps) or [1] * count
    for dim, start, end, step in zip(dims, ints(starts), ints(ends), strides, strict=True):
        length = x.shape[dim]
        if step < 0:
            # torch slices only forwards, so count from the other end of the flipped axis.
            x, start, end, step = x.flip(dim), -1 - max(start, -length), -1 - end, -step
        start, end, _ = slice(start, end).indices(length)
        x = x[(slice(None),) * (dim % x.dim()) + (slice(start, end, min(step, length + 1)),)]
    return x


def from_start(indices: Tensor, length: int) -> Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + length, indices)


def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.dim()
    picked = x.index_select(axis, from_start(indices, x.shape[axis]).flatten())
    return picked.reshape([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])


def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, from_start(indices, x.shape[axis]))


def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        along(torch.arange(x.shape[axis], device=x.device), axis, indices.dim() - 1)
        for axis in range(batch_dims)
    ]
    return x[(*batches, *indices.long().unbind(-1))]


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    indices = from_start(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    combine = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}[reduction]
    return x.scatter_reduce(axis, indices, updates, combine)


def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    depth = indices.shape[-1]
    rows = indices.new_zeros(indices.shape[:-1], dtype=torch.int64)
    for axis in range(depth):
        rows = rows * x.shape[axis] + from_start(indices[..., axis], x.shape[axis])
    table = x.reshape(prod(x.shape[:depth]), prod(x.shape[depth:]))
    updates = updates.reshape(rows.numel(), table.shape[1])
    rows = rows.reshape(-1, 1).expand_as(updates)
    return scatter_elements(table, rows, updates, reduction=reduction).reshape(x.shape)


def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    kept = condition.nonzero().flatten()
    return x.flatten()[kept] if axis is None else x.index_select(axis, kept)


def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T


def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    time = along(torch.arange(x.shape[time_axis], device=x.device), time_axis, x.dim())
    ends = along(lengths, batch_axis, x.dim())
    return x.gather(time_axis, torch.where(time < ends, ends - 1 - time, time).expand_as(x))


CONVERTERS: Family = {
    ("Compress", 9): compress,
    ("Gather", 1): gather,
    ("GatherElements", 11): gather_elements,
    ("GatherND", 11): gather_nd,
    ("NonZero", 9): non_zero,
    ("ReverseSequence", 10): reverse_sequence,
    ("Scatter", 9): scatter_elements,
    ("ScatterElements", 11): scatter_elements,
    ("ScatterND", 11): scatter_nd,
    ("Slice", 1): slice_of,
}
