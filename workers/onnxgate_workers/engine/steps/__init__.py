"""The edit steps: one parameter type, one function and one line in this table each.

A step's function is in the module named like the module of its type in `onnxgate.domain.steps`.
What the steps share is in `edit`, `literals`, `support` and `engine.graph`.
"""

from collections.abc import Callable
from typing import Any

from onnxgate.domain import steps
from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.steps import (
    batching,
    conversion,
    float16,
    interface,
    naming,
    quantization,
    repair,
    shapes,
    static_quantization,
    storage,
    surgery,
    transposing,
    zipmap,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.name_patterns import resolve_patterns
from onnxgate_workers.engine.steps.support.refusals import explain_failure, is_about_the_model

STEPS: dict[type[steps.BaseStep], Callable[[Edit, Any], None]] = {
    steps.Rename: naming.rename,
    steps.StandardizeNames: naming.standardize_names,
    steps.ReplaceNode: surgery.replace_node,
    steps.InsertNode: surgery.insert_node,
    steps.RemoveNode: surgery.remove_node,
    steps.SetAttribute: surgery.set_attribute,
    steps.SetInitializer: surgery.set_initializer,
    steps.RenameNodes: surgery.rename_nodes,
    steps.TransposeAround: transposing.transpose_around,
    steps.AddOutputs: interface.add_outputs,
    steps.RemoveOutputs: interface.remove_outputs,
    steps.Extract: interface.extract,
    steps.RemoveInitializerInputs: interface.remove_initializer_inputs,
    steps.RemoveZipmap: zipmap.remove_zipmap,
    steps.SetMetadata: interface.set_metadata,
    steps.DynamicBatch: batching.dynamic_batch,
    steps.SetShapes: shapes.set_shapes,
    steps.InferShapes: shapes.infer_shapes,
    steps.Toposort: repair.toposort,
    steps.UniqueNodeNames: repair.unique_node_names,
    steps.Prune: repair.prune,
    steps.PackRawData: storage.pack_raw_data,
    steps.Externalize: storage.externalize,
    steps.Internalize: storage.internalize,
    steps.Simplify: conversion.simplify,
    steps.ConvertOpset: conversion.convert_opset,
    steps.SetIrVersion: conversion.set_ir_version,
    steps.ToFloat16: float16.to_float16,
    steps.QuantizeDynamic: quantization.quantize_dynamic,
    steps.QuantizeStatic: static_quantization.quantize_static,
}


def apply_step(edit: Edit, step: steps.Step) -> None:
    try:
        step = resolve_patterns(step, edit.model.proto.graph)
        edit.applied_steps.append(step)
        STEPS[type(step)](edit, step)
    except Exception as error:  # the libraries raise every kind
        if not is_about_the_model(error):
            raise
        raise StepRefused(explain_failure(error, step, edit.model.proto)) from None
