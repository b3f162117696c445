"""Run a partly edited model on a few cases, for the steps that verify their own result."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from onnx import ModelProto, TypeProto, helper

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase, one_by_one
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.value_info import clear_shapes, infer_types, rank_of, types_in
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.refusals import LibraryFailure
from onnxgate_workers.engine.values import Value

SAMPLE_COUNT = 3


def fitting_goldens(edit: Edit, ports: Sequence[Port]) -> Iterator[GoldenCase]:
    return one_by_one(edit.cases_for(ports))


def sample_cases(edit: Edit, runner: Runner) -> list[GoldenCase]:
    """A few cases for the current model: golden ones, or else generated ones."""
    ports = edit.model.signature.inputs
    goldens = list(islice(fitting_goldens(edit, ports), SAMPLE_COUNT))
    return goldens or generate_cases(ports, runner.run, SAMPLE_COUNT, edit.model)


def debug_runner(edit: Edit, names: Iterable[str] = ()) -> Runner:
    """The model with these values as further outputs, and with no output's shape declared.

    onnxruntime optimizes by the declared shapes, which may be wrong at this point.
    """
    proto = ModelProto()
    proto.CopyFrom(edit.model.proto)
    made = {name for node in proto.graph.node for name in node.output}
    clear_shapes(value for value in proto.graph.output if value.name in made)
    for name in sorted(set(names) - {value.name for value in proto.graph.output}):
        proto.graph.output.add(name=name)
    return edit.runner(OnnxModel(proto, edit.model.payloads, edit.model.data_files))


def run_samples(edit: Edit, names: Iterable[str] = ()) -> list[GoldenCase]:
    """Sample cases whose outputs are the model's own and these values of its main graph."""
    runner = debug_runner(edit, names)
    return [GoldenCase(c.name, c.inputs, runner.run(c.inputs)) for c in sample_cases(edit, runner)]


def interface_types(edit: Edit, names: Sequence[str]) -> dict[str, TypeProto]:
    """Types with a rank, as inputs and outputs need. If inference finds none, run the model."""
    sort_model(edit.model.proto)
    known = types_in(infer_types(edit.model).graph)
    types = {name: known[name] for name in names if name in known}
    unknown = [
        name
        for name in names
        if name not in types
        or (types[name].HasField("tensor_type") and rank_of(types[name]) is None)
    ]
    if unknown:
        try:
            seen = run_samples(edit, unknown)[0].outputs
        except Unrunnable as error:
            raise LibraryFailure(
                f"The type and rank of `{unknown[0]}` cannot be inferred, and the model does not "
                "run to show them",
                error.detail,
            ) from None
        types |= {name: type_of_value(name, seen[name], ranked=True) for name in unknown}
    return types


def type_of_value(name: str, value: Value, *, ranked: bool = False) -> TypeProto:
    if isinstance(value, list) and value:
        return helper.make_sequence_type_proto(type_of_value(name, value[0]))
    if not isinstance(value, np.ndarray):
        raise StepRefused(f"The type of `{name}` is not declared, and its value does not show it.")
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_type_proto(element, [None] * value.ndim if ranked else None)


def describe_mismatch(
    edit: Edit, output: str, case: str, actual: Value, expected: Value
) -> str | None:
    """How two values differ by more than the policy's rtol and atol for an output."""
    allowed = edit.policy.tolerance_for([output])
    comparison = OutputComparison(Tolerance(rtol=allowed.rtol, atol=allowed.atol))
    comparison.add(case, actual, expected)
    return next(distance_faults(output, comparison), None)
