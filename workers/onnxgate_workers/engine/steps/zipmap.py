"""The step `remove_zipmap`."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from onnxgate.domain.errors import StepRefused, counted
from onnxgate.domain.steps import RemoveZipmap
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.interface import port_of, text
from onnxgate_workers.engine.graph.opsets import import_domain
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.value_info import rank_of
from onnxgate_workers.engine.graph.walk import names_read, node_label, operator_name
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.interface import update_metadata
from onnxgate_workers.engine.steps.support.sample_runs import (
    describe_mismatch,
    interface_types,
    run_samples,
)

Labels = Sequence[int | str]


def remove_zipmap(edit: Edit, step: RemoveZipmap) -> None:
    graph = edit.model.proto.graph
    zipmaps = [node for node in graph.node if operator_name(node) == "ai.onnx.ml.ZipMap"]
    if not zipmaps:
        return
    cases = run_samples(edit)
    types = interface_types(edit, [node.input[0] for node in zipmaps])
    labels: dict[str, Labels] = {}
    for node in zipmaps:
        classes, map_values = _labels(node), _values_holding_maps(graph, node)
        source = helper.make_value_info("", types[node.input[0]])
        rows = (port_of(source).shape or [])[: (rank_of(source.type) or 0) - 1]
        kind = helper.make_tensor_type_proto(TensorProto.FLOAT, [*rows, len(classes)])
        node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name or None))
        remove_where(graph.value_info, lambda value: value.name in map_values)  # noqa: B023
        for output in graph.output:
            if output.name in map_values:
                output.type.CopyFrom(kind)
                labels[output.name] = classes
    edit.notes += import_domain(edit.model.proto, "")
    _prove(edit, cases, labels)
    for name, classes in labels.items():
        key = f"{name}.classes"
        update_metadata(edit.model.proto, {key: json.dumps(classes, ensure_ascii=False)})
        edit.output_keys.pop(name, None)  # the recorded maps do not apply to a tensor
        edit.notes.append(
            f"Output `{name}` is now a tensor, whose columns equal the maps' entries in "
            f"{counted(len(cases), 'case')}. The metadata `{key}` lists the classes. Its "
            "goldens must be recorded again."
        )


def _labels(node: NodeProto) -> Labels:
    numbers = [label for attribute in node.attribute for label in attribute.ints]
    return numbers or [text(label) for attribute in node.attribute for label in attribute.strings]


def _values_holding_maps(graph: GraphProto, zipmap: NodeProto) -> set[str]:
    """The values that hold a ZipMap's result, in a sorted graph."""
    map_values = set(zipmap.output)
    for node in graph.node:
        if not map_values.isdisjoint(names_read(node)):
            if node.op_type != "Identity":
                raise StepRefused(
                    f"The {node_label(node)} needs the maps of the {node_label(zipmap)}."
                )
            map_values.update(node.output)
    return map_values


def _prove(edit: Edit, cases: Sequence[GoldenCase], labels: dict[str, Labels]) -> None:
    runner = edit.runner()
    for case in cases:
        results = runner.run(case.inputs)
        for name, classes in labels.items():
            maps = case.outputs[name]
            assert isinstance(maps, list)
            rows = [[row[label] for label in classes] for row in maps if isinstance(row, dict)]
            table = np.asarray(results[name]).reshape(-1, len(classes))
            expected = np.array(rows, np.float32).reshape(-1, len(classes))
            if fault := describe_mismatch(edit, name, case.name, table, expected):
                raise StepRefused(f"The tensor's values differ from those in the maps. {fault}")
