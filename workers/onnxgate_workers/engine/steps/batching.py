"""The step `dynamic_batch`, and its proof: a batch gives the same results as single runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.signature import Port
from onnxgate.domain.steps import DynamicBatch
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.interface import port_of
from onnxgate_workers.engine.graph.search import require_known
from onnxgate_workers.engine.graph.value_info import (
    DimensionProto,
    dimensions,
    forget_shapes,
    set_dimension,
)
from onnxgate_workers.engine.graph.walk import all_nodes, node_label
from onnxgate_workers.engine.runtime import Runner, Unrunnable, random_operators
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.batch_tracing import Batch, grown_axis, repair_batch
from onnxgate_workers.engine.steps.support.refusals import LibraryFailure
from onnxgate_workers.engine.steps.support.sample_runs import (
    SAMPLE_COUNT,
    debug_runner,
    describe_mismatch,
    fitting_goldens,
)
from onnxgate_workers.engine.values import Value, Values, value_digest


class _BatchMismatch(Exception):
    """The results of a batch differ from those of single runs."""


@dataclass(frozen=True)
class _SingleRuns:
    batch: Batch
    results: list[Values]
    """What each sample gave before the edit."""
    was_fixed: bool


def dynamic_batch(edit: Edit, step: DynamicBatch) -> None:
    model = edit.model.proto
    ports = edit.model.signature.inputs
    axes = _batch_axes(ports, step)
    if random := random_operators(model):
        node = next(node for node in all_nodes(model) if node.op_type in random)
        raise StepRefused(
            f"The {node_label(node)} draws random numbers, so a batch cannot be compared with "
            "single runs."
        )
    single_runs = _run_singly(edit, ports, axes)
    _relabel_inputs(edit, axes, step.name)
    if single_runs.was_fixed:
        forget_shapes(model, axes)
    try:
        _prove(edit, single_runs, step.name)
    except _BatchMismatch:
        forget_shapes(model, axes)
        node_fault = repair_batch(edit, single_runs.batch)
        try:
            _prove(edit, single_runs, step.name)
        except _BatchMismatch as failure:
            raise _refusal(node_fault, failure, several_inputs=len(ports) > 1) from None
    if unbatched := [port.name for port in ports if port.name not in axes]:
        edit.notes.append(f"Input {quoted(unbatched)} has no batch dimension.")
    edit.notes.append(f"A batch matches {len(single_runs.results)} distinct single runs.")


def _refusal(
    node_fault: str | None, failure: _BatchMismatch, *, several_inputs: bool
) -> StepRefused:
    if node_fault is None and isinstance(failure.__cause__, Unrunnable):
        return LibraryFailure("The model fails on a batch", failure.__cause__.detail)
    sentences = [node_fault, f"{str(failure).rstrip('.')}."]
    sentences.append("Try `replace_node`, or export the model again with a dynamic batch.")
    if several_inputs:
        sentences.append("If an input has its batch elsewhere, or none, set that in `axes`.")
    return StepRefused(" ".join(filter(None, sentences)))


def _batch_axes(ports: Sequence[Port], step: DynamicBatch) -> dict[str, int]:
    require_known("input", step.axes, (port.name for port in ports))
    axes: dict[str, int] = {}
    first: Port | None = None
    for port in ports:
        axis = step.axes.get(port.name, 0 if port.shape else None)
        if axis is None:
            continue
        if not port.shape or axis >= len(port.shape):
            raise StepRefused(f"Input `{port.name}` is {port}, so it has no axis {axis}.")
        first_size = (first.shape or [])[axes[first.name]] if first else port.shape[axis]
        size = port.shape[axis]
        fits = not isinstance(size, int) or size == (
            first_size if isinstance(first_size, int) else 1
        )
        if fits or port.name in step.axes:
            axes[port.name], first = axis, first or port
        elif isinstance(first_size, str) and first_size in port.shape:
            axes[port.name] = port.shape.index(first_size)
    if not axes:
        raise StepRefused("No input declares an axis that could be the batch. See `set_shapes`.")
    for port in ports:
        for axis, size in enumerate(port.shape or ()):
            if size == step.name and axes.get(port.name) != axis:
                raise StepRefused(
                    f"`{size}` names axis {axis} of `{port.name}`, which is not the batch axis."
                )
    return axes


def _run_singly(edit: Edit, ports: Sequence[Port], axes: Mapping[str, int]) -> _SingleRuns:
    """Distinct samples of one shape, and what the unedited model gives for each."""
    runner = edit.runner()
    goldens = fitting_goldens(edit, ports)
    first = next(goldens, None) or generate_cases(ports, runner.run, SAMPLE_COUNT, edit.model)[0]
    shapes = {name: list(np.shape(first.inputs[name])) for name in axes}  # type: ignore[arg-type]
    sizes = {shapes[name][axis] for name, axis in axes.items()}
    if len(sizes) > 1 or 0 in sizes:
        raise StepRefused(
            f"In case `{first.name}`, {quoted(axes)} have no common batch size: {sorted(sizes)}. "
            "Give each one's batch axis in `axes`."
        )
    same_shape = [p.model_copy(update={"shape": shapes[p.name]}) for p in ports if p.name in axes]
    cases = chain(
        [first], fitting_goldens(edit, same_shape), _generated(edit, runner, same_shape, first)
    )
    samples: dict[bytes, Values] = {}
    for case in cases:
        batched = {name: case.inputs[name] for name in axes}
        samples.setdefault(value_digest(list(batched.values())), first.inputs | batched)
        if len(samples) == SAMPLE_COUNT:
            break
    if len(samples) < 2:
        raise StepRefused("The proof needs two distinct inputs of one shape. Add golden cases.")
    fixed = any(isinstance((p.shape or [])[axes[p.name]], int) for p in ports if p.name in axes)
    batch = Batch(axes, sizes.pop(), list(samples.values()))
    return _SingleRuns(batch, [runner.run(sample) for sample in batch.samples], fixed)


def _generated(
    edit: Edit, runner: Runner, ports: Sequence[Port], first: GoldenCase
) -> Iterator[GoldenCase]:
    def run(feed: Values) -> Values:
        return runner.run(first.inputs | feed)

    with suppress(Unrunnable):
        yield from generate_cases(ports, run, 2 * SAMPLE_COUNT, edit.model)


def _relabel_inputs(edit: Edit, axes: Mapping[str, int], name: str) -> None:
    graph = edit.model.proto.graph
    batch_dimensions = [
        v.type.tensor_type.shape.dim[axes[v.name]] for v in graph.input if v.name in axes
    ]
    others = {
        size
        for value in graph.input
        for axis, size in enumerate(port_of(value).shape or ())
        if axis != axes.get(value.name)
    }
    former = {dimension.dim_param for dimension in batch_dimensions} - {"", "?"} - others
    for dimension in chain(
        batch_dimensions, (d for d in dimensions(graph) if d.dim_param in former)
    ):
        dimension.dim_param = name


def _prove(edit: Edit, single_runs: _SingleRuns, name: str) -> None:
    """Run the samples as one batch, and declare the outputs' batch axes as that run shows them."""
    batch, outputs = single_runs.batch, edit.model.proto.graph.output
    try:
        runner = debug_runner(edit)
        together = runner.run(batch.stacked(len(batch.samples)))
        batch_of_one = (
            runner.run(batch.first_row()) if single_runs.was_fixed and batch.size > 1 else None
        )
    except Unrunnable as error:
        raise _BatchMismatch(f"onnxruntime says: {error.detail}") from error
    axes = {}
    for output, value in together.items():
        singles = [result[output] for result in single_runs.results]
        axes[output], expected = _expected_output(output, singles, value, batch.size)
        if fault := describe_mismatch(edit, output, "batch against single runs", value, expected):
            raise _BatchMismatch(fault)
        if batch_of_one and (axis := axes[output]) is not None:
            whole = np.asarray(singles[0])
            row = whole.take(range(whole.shape[axis] // batch.size), axis)
            if fault := describe_mismatch(edit, output, "batch of one", batch_of_one[output], row):
                raise _BatchMismatch(fault)
    for declared in outputs:
        shape, axis = declared.type.tensor_type.shape.dim, axes[declared.name]
        if axis is None or not declared.type.tensor_type.HasField("shape"):
            continue
        sizes = np.asarray(single_runs.results[0][declared.name]).shape
        if len(shape) != len(sizes):  # it was declared with a wrong rank
            del shape[:]
            shape.extend(DimensionProto() for _ in sizes)
        if sizes[axis] == batch.size or shape[axis].HasField("dim_value"):
            set_dimension(shape[axis], name if sizes[axis] == batch.size else None)


def _expected_output(
    output: str, singles: list[Value], actual: Value, size: int
) -> tuple[int | None, Value]:
    """An output's batch axis, and the value that is expected from the single runs."""
    first = singles[0]
    if isinstance(first, list) and isinstance(actual, list) and len(actual) != len(first):
        return None, [item for single in singles if isinstance(single, list) for item in single]
    if isinstance(first, list) and isinstance(actual, list):
        columns = zip(*(single for single in singles if isinstance(single, list)), strict=False)
        pairs = zip(columns, actual, strict=False)
        return None, [
            _expected_output(output, list(column), item, size)[1] for column, item in pairs
        ]
    arrays = [single for single in singles if isinstance(single, np.ndarray)]
    axis = grown_axis(first, actual, len(singles))
    if axis is None or len({array.shape for array in arrays}) > 1:
        if len(set(map(value_digest, singles))) == 1:
            return None, first  # it does not depend on the sample
        raise _BatchMismatch(f"Output `{output}` has no axis that grows in step with the batch.")
    if arrays[0].shape[0] == size != arrays[0].shape[axis]:
        raise _BatchMismatch(f"Output `{output}` has the samples merged along axis {axis}.")
    return axis, np.concatenate(arrays, axis)
