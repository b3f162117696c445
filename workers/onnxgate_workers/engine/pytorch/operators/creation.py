"""Operators that make new tensors."""

from math import ceil

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, any_type
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, Ints, along, ints


def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    fill = shape.new_zeros((), dtype=torch.float32) if value is None else value.reshape(())
    return fill.expand(ints(shape)).clone()


def arange(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    count = max(ceil((limit.item() - start.item()) / delta.item()), 0)
    wide = torch.float64 if start.is_floating_point() else torch.int64
    steps = torch.arange(count, dtype=wide, device=start.device)
    return (start + steps * delta).to(start.dtype)


def eye_like(x: Fixed, *, dtype: torch.dtype | None = None, k: int = 0) -> Tensor:
    return torch.ones_like(x, dtype=dtype).triu(k).tril(k)


def one_hot(indices: Fixed, depth: Ints, values: Fixed, *, axis: int = -1) -> Tensor:
    classes = torch.arange(ints(depth)[0], device=indices.device)
    chosen = indices.long().unsqueeze(axis)
    chosen = torch.where(chosen < 0, chosen + len(classes), chosen)
    return torch.where(chosen == along(classes, axis, chosen.dim()), values[1], values[0])


CONVERTERS: Family = {
    ("ConstantOfShape", 9): any_type(constant_of_shape),
    ("EyeLike", 9): eye_like,
    ("OneHot", 11): one_hot,
    ("Range", 11): Converter(arange, ["stash_type"]),
}
