"""Operators that rearrange, join, cut or pad tensors."""

from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Family, any_type
from onnxgate_workers.engine.pytorch.operators.activations import as_matrix
from onnxgate_workers.engine.pytorch.operators.arguments import Floats, Ints, floats, ints


def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return x.new_tensor(x.shape[start:end], dtype=torch.int64)


def size_of(x: Tensor) -> Tensor:
    return x.new_tensor(x.numel(), dtype=torch.int64)


def reshape(x: Tensor, shape: Ints, *, allowzero: bool = False) -> Tensor:
    sizes = ints(shape)
    if not allowzero:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    return x.squeeze() if axes is None else x.squeeze(ints(axes))


def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    rank = x.dim() + len(ints(axes))
    for axis in sorted(axis % rank for axis in ints(axes)):
        x = x.unsqueeze(axis)
    return x


def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return x.permute(perm or list(reversed(range(x.dim()))))


def expand(x: Tensor, shape: Ints) -> Tensor:
    sizes = [1] * (x.dim() - len(ints(shape))) + ints(shape)
    added = len(sizes) - x.dim()
    return x.expand(sizes[:added] + [-1 if size == 1 else size for size in sizes[added:]])


def tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.repeat(ints(repeats))


def concat(*tensors: Tensor, axis: int) -> Tensor:
    return torch.cat(tensors, axis)


def split(
    x: Tensor, split: Ints | None = None, *, axis: int = 0, output_count: int
) -> tuple[Tensor, ...]:
    length = x.shape[axis]
    part = -(-length // output_count)
    even = [max(0, min(part, length - index * part)) for index in range(output_count)]
    return tuple(x.split_with_sizes(ints(split) or even, axis))


def pad(
    x: Tensor,
    pads: Ints,
    value: Floats | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    dims = range(x.dim()) if axes is None else ints(axes)
    amounts = ints(pads)
    for dim, before, after in zip(dims, amounts, amounts[len(dims) :], strict=False):
        if before or after:
            x = pad_axis(x, dim % x.dim(), before, after, mode, (floats(value) or [0])[0])
    return x


def pad_axis(x: Tensor, axis: int, before: int, after: int, mode: str, value: float) -> Tensor:
    if mode == "constant":
        later = [0, 0] * (x.dim() - 1 - axis)
        x = torch.constant_pad_nd(x, [*later, max(before, 0), max(after, 0)], value)
    # A negative amount crops, and does so before anything is reflected or wrapped.
    x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    if mode == "constant":
        return x
    before, after, length = max(before, 0), max(after, 0), x.shape[axis]
    index = torch.arange(-before, length + after, device=x.device)
    if mode == "wrap":
        index = index % length
    elif mode == "reflect" and length > 1:
        index = length - 1 - (index % (2 * length - 2) - length + 1).abs()
    return x.index_select(axis, index.clamp(0, length - 1))


def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    if mode == "DCR":
        x = torch.unflatten(x, 1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return torch.pixel_shuffle(x, blocksize)


def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    x = torch.pixel_unshuffle(x, blocksize)
    if mode == "DCR":
        x = torch.unflatten(x, 1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2)
    return x


def trilu(x: Tensor, k: Ints = 0, *, upper: bool = True) -> Tensor:
    return x.triu(ints(k)[0]) if upper else x.tril(ints(k)[0])


CONVERTERS: Family = {
    ("Concat", 4): any_type(concat),
    ("DepthToSpace", 1): depth_to_space,
    ("Expand", 8): any_type(expand),
    ("Flatten", 1): any_type(as_matrix),
    ("Pad", 2): pad,
    ("Reshape", 5): any_type(reshape),
    ("Shape", 1): any_type(shape_of),
    ("Size", 1): any_type(size_of),
    ("SpaceToDepth", 1): space_to_depth,
    ("Split", 2): any_type(split, ["num_outputs"]),
    ("Squeeze", 1): any_type(squeeze),
    ("Tile", 6): any_type(tile),
    ("Transpose", 1): any_type(transpose),
    ("Trilu", 14): trilu,
    ("Unsqueeze", 1): any_type(unsqueeze),
}
