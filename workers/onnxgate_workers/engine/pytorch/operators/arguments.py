"""Annotations that tell the builder how to pass a constant, and how to read such arguments."""

from collections.abc import Sequence
from typing import Annotated

from torch import Tensor

#: A constant goes into the source as plain numbers. A computed value still comes as a tensor.
Ints = Annotated[Tensor | Sequence[int] | int, "literal"]
Floats = Annotated[Tensor | Sequence[float] | float, "literal"]

#: A constant becomes a buffer, not a parameter.
Fixed = Annotated[Tensor, "fixed"]


def ints(values: Ints | None) -> list[int]:
    if isinstance(values, Tensor):
        return [int(value) for value in values.flatten().tolist()]
    if values is None:
        return []
    return [int(value) for value in values] if isinstance(values, Sequence) else [int(values)]


def floats(values: Floats | None) -> list[float]:
    if isinstance(values, Tensor):
        return values.flatten().tolist()
    if values is None:
        return []
    return list(values) if isinstance(values, Sequence) else [values]


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """Shape a vector so that it broadcasts along one axis of a tensor of this rank."""
    return values.reshape([-1] + [1] * (rank - 1 - axis % rank))


def widened(x: Tensor) -> Tensor:
    """For intermediate results that half precision would overflow and integers would truncate."""
    if not x.is_floating_point():
        return x.double()
    return x.float() if x.element_size() < 4 else x
