"""Sequences, which are lists, and optionals, which are a value or None."""

from typing import Any

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family
from onnxgate_workers.engine.pytorch.operators.arguments import Ints, ints


def sequence_of(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


def sequence_at(items: list[Tensor], position: Ints) -> Tensor:
    return items[ints(position)[0]]


def sequence_insert(
    items: list[Tensor], item: Tensor, position: Ints | None = None
) -> list[Tensor]:
    index = len(items) if position is None else ints(position)[0]
    return [*items[:index], item, *items[index:]]


def sequence_erase(items: list[Tensor], position: Ints = -1) -> list[Tensor]:
    kept = list(items)
    del kept[ints(position)[0]]
    return kept


def sequence_length(items: list[Tensor]) -> Tensor:
    return torch.tensor(len(items))


def concat_sequence(items: list[Tensor], *, axis: int, new_axis: bool = False) -> Tensor:
    return torch.stack(items, axis) if new_axis else torch.cat(items, axis)


def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[Tensor]:
    if split is None:
        return list(torch.split(x, 1, axis) if keepdims else x.unbind(axis))
    return list(torch.split(x, ints(split) if split.dim() else int(split), axis))


def optional(value: Any = None) -> Any:
    return value


def has_element(value: Any = None) -> Tensor:
    return torch.tensor(value is not None)


CONVERTERS: Family = {
    ("ConcatFromSequence", 11): concat_sequence,
    ("Optional", 15): Converter(optional, ["type"]),
    ("OptionalGetElement", 15): optional,
    ("OptionalHasElement", 15): has_element,
    ("SequenceAt", 11): sequence_at,
    ("SequenceConstruct", 11): sequence_of,
    ("SequenceEmpty", 11): Converter(sequence_of, ["dtype"]),
    ("SequenceErase", 11): sequence_erase,
    ("SequenceInsert", 11): sequence_insert,
    ("SequenceLength", 11): sequence_length,
    ("SplitToSequence", 11): split_to_sequence,
}
