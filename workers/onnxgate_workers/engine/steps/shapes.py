"""The steps `set_shapes` and `infer_shapes`."""

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import ValueInfoProto

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.signature import Dimension, Port, shape_text
from onnxgate.domain.steps import InferShapes, SetShapes
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.graph.dataflow import downstream
from onnxgate_workers.engine.graph.interface import port_of
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.search import require_known
from onnxgate_workers.engine.graph.value_info import (
    ShapeConflict,
    dimensions,
    forget_shapes,
    infer_types,
    refresh_types,
    set_dimension,
)
from onnxgate_workers.engine.graph.walk import graphs_within
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.refusals import LibraryFailure
from onnxgate_workers.engine.steps.support.sample_runs import (
    SAMPLE_COUNT,
    debug_runner,
    run_samples,
)
from onnxgate_workers.engine.values import Values


def set_shapes(edit: Edit, step: SetShapes) -> None:
    graph = edit.model.proto.graph
    interface = [*graph.input, *graph.output]
    symbols = (size for v in interface for size in port_of(v).shape or () if isinstance(size, str))
    require_known("dimension", step.dimensions, symbols)
    before = [value.SerializeToString() for value in interface]
    old_inputs = edit.model.signature.inputs

    for dimension in dimensions(graph):
        if dimension.dim_param in step.dimensions:
            set_dimension(dimension, step.dimensions[dimension.dim_param])
    _declare(interface, step)
    if before == [value.SerializeToString() for value in interface]:
        return

    pairs = list(zip(old_inputs, edit.model.signature.inputs, strict=True))
    changed = [new.name for old, new in pairs if old != new]
    resized = [new.name for old, new in pairs if _changes_a_fixed_size(old, new)]
    forget_shapes(edit.model.proto, resized)
    edit.notes += refresh_types(edit.model, changed, sharpen=True)
    _declare(graph.output, step)
    if resized or any(value.name in step.shapes for value in graph.output):
        _reconcile_outputs(edit, step, _try_shapes(edit, pairs, resized))


def infer_shapes(edit: Edit, step: InferShapes) -> None:
    model = edit.model.proto
    sort_model(model)
    try:
        result = infer_types(edit.model, strict=True)
    except ShapeConflict as conflict:
        made = [name for node in model.graph.node for name in node.output]
        # Raises if the conflict is between the nodes, and not in the recorded shapes.
        infer_types(edit.model, downstream(model.graph, made), strict=True)
        edit.notes.append(f"Corrected the recorded shapes. {conflict.detail}")
        edit.notes += refresh_types(edit.model, made)
        result = infer_types(edit.model, strict=True)
    for graph, inferred in zip(
        graphs_within(model.graph), graphs_within(result.graph), strict=True
    ):
        outputs = {value.name for value in graph.output}
        recorded = {value.name for value in graph.value_info}
        del graph.value_info[:]
        graph.value_info.extend(
            value
            for value in inferred.value_info
            if value.name in recorded or value.name not in outputs
        )
        for output, found in zip(graph.output, inferred.output, strict=True):
            if port_of(output) != port_of(found):
                output.type.CopyFrom(found.type)


def _declare(values: Sequence[ValueInfoProto], step: SetShapes) -> None:
    for value in values:
        if (shape := step.shapes.get(value.name)) is None:
            continue
        port = port_of(value)
        if not value.type.HasField("tensor_type"):
            raise StepRefused(f"`{port.name}` is a {port.dtype}, and only a tensor has a shape.")
        declared = value.type.tensor_type.shape
        if port.shape is None:
            declared.SetInParent()
            for _ in shape:
                declared.dim.add()
        elif len(port.shape) != len(shape):
            raise StepRefused(f"`{port.name}` is {port}, and {shape_text(shape)} has another rank.")
        for dimension, size in zip(declared.dim, shape, strict=True):
            set_dimension(dimension, size)


def _changes_a_fixed_size(old: Port, new: Port) -> bool:
    if old.shape is None or new.shape is None:
        return False
    if old.shape and isinstance(old.shape[0], int) and not isinstance(new.shape[0], int):
        raise StepRefused(
            f"Relabelling the first dimension of `{old.name}` does not prove that the model can "
            "batch. Use `dynamic_batch`, which does."
        )
    return any(isinstance(a, int) and a != b for a, b in zip(old.shape, new.shape, strict=True))


def _try_shapes(
    edit: Edit, pairs: Sequence[tuple[Port, Port]], resized: Sequence[str]
) -> list[Values]:
    """Run the model to verify declarations that the parent's runs do not cover."""
    if not resized:
        return [case.outputs for case in run_samples(edit)]
    try:
        runner = debug_runner(edit)
        cases = generate_cases(_at_new_sizes(pairs), runner.run, SAMPLE_COUNT, edit.model)
    except Unrunnable as error:
        raise LibraryFailure(
            f"The model does not run with the new shape of {quoted(resized)}", error.detail
        ) from None
    return [runner.run(case.inputs) for case in cases]


def _at_new_sizes(pairs: Sequence[tuple[Port, Port]]) -> list[Port]:
    """The new inputs, with each newly dynamic dimension at twice its former size."""

    def size(old: Dimension, new: Dimension) -> Dimension:
        return 2 * old if isinstance(old, int) and not isinstance(new, int) else new

    return [
        new.model_copy(update={"shape": list(map(size, old.shape, new.shape))})
        if old.shape and new.shape
        else new
        for old, new in pairs
    ]


def _reconcile_outputs(edit: Edit, step: SetShapes, results: Sequence[Values]) -> None:
    """Free the output dimensions that runs contradict, unless the step itself declared them."""
    graph = edit.model.proto.graph
    for output, result in ((output, result) for result in results for output in graph.output):
        value, port = result[output.name], port_of(output)
        if not isinstance(value, np.ndarray) or port.accepts(value.shape):
            continue
        if output.name in step.shapes or len(port.shape or ()) != value.ndim:
            raise StepRefused(
                f"Output `{port.name}` is not {port}: a run gave {list(value.shape)}."
            )
        for axis in _wrong_axes(port.shape or (), value.shape):
            set_dimension(output.type.tensor_type.shape.dim[axis], None)
        edit.notes.append(f"Output `{port.name}` is now {port_of(output)}; it was {port}.")


def _wrong_axes(declared: Sequence[Dimension], seen: Sequence[int]) -> Iterator[int]:
    for axis, (size, actual) in enumerate(zip(declared, seen, strict=True)):
        if isinstance(size, int) and size != actual:
            yield axis
