"""Branches and loops. A graph attribute arrives as a callable that returns a tuple."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode, any_type
from onnxgate_workers.engine.pytorch.operators.arguments import Ints, ints
from onnxgate_workers.engine.pytorch.tensors import STORED

Body = Callable[..., tuple[Any, ...]]


def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return then_branch() if condition else else_branch()


def loop(
    limit: Ints | None = None,
    condition: Tensor | None = None,
    *initial: Any,
    body: Body,
    output_count: int,
    empty_outputs: Sequence[Any] = (),
) -> tuple[Any, ...]:
    carried = initial
    collected: list[list[Tensor]] = [[] for _ in range(output_count - len(initial))]
    going = torch.tensor(True) if condition is None else condition
    for iteration in count() if limit is None else range(ints(limit)[0]):
        if not going:
            break
        going, *results = body(torch.tensor(iteration), going, *carried)
        carried = tuple(results[: len(initial)])
        for items, item in zip(collected, results[len(initial) :], strict=True):
            items.append(item)
    return *carried, *map(stack_steps, collected, empty_outputs)


def stack_steps(items: list[Tensor], empty: tuple[list[int], torch.dtype]) -> Tensor:
    """With no steps, the result has the shape and type that the body declares."""
    shape, dtype = empty
    return torch.stack(items) if items else torch.empty([0, *shape], dtype=dtype)


def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    def setting(values: Sequence[int], index: int) -> int:
        return values[index] if values else 0

    states, rows = inputs[:-num_scan_inputs], []
    sources = [
        x.unbind(setting(scan_input_axes, index))[
            :: -1 if setting(scan_input_directions, index) else 1
        ]
        for index, x in enumerate(inputs[-num_scan_inputs:])
    ]
    for items in zip(*sources, strict=True):
        results = body(*states, *items)
        rows.append(results[len(states) :])
        states = results[: len(states)]
    scanned = [
        torch.stack(
            column[:: -1 if setting(scan_output_directions, index) else 1],
            setting(scan_output_axes, index),
        )
        for index, column in enumerate(zip(*rows, strict=True))
    ]
    return *states, *scanned


def sequence_map(
    first: list[Tensor], *others: Any, body: Body, output_count: int
) -> tuple[Any, ...]:
    rows = [
        body(item, *(other[index] if isinstance(other, list) else other for other in others))
        for index, item in enumerate(first)
    ]
    return tuple([row[column] for row in rows] for column in range(output_count))


def _empty_outputs(node: TypedNode) -> dict[str, Any]:
    # A loop's inputs are its limit, its condition and the carried values, which lead its outputs.
    carried = max(len(node.proto.input) - 2, 0)
    steps = [value.type.tensor_type for value in node.attributes["body"].output[1 + carried :]]
    empty = [
        ([dim.dim_value for dim in step.shape.dim], STORED.get(step.elem_type)) for step in steps
    ]
    return {"empty_outputs": empty} if empty else {}


CONVERTERS: Family = {
    ("If", 1): any_type(branch),
    ("Loop", 1): Converter(loop, types=STORED, derive=_empty_outputs),
    ("Scan", 9): any_type(scan),
    ("SequenceMap", 17): any_type(sequence_map),
}
