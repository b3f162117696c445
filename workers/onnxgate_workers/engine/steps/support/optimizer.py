"""Run onnxscript's optimizer, on nothing but what holds for every input.

Importing this takes most of a second, so only the step `simplify` does.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx import GraphProto, ModelProto, TensorProto, TypeProto
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter import pattern
from onnxscript.rewriter.rules import common as rules

from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import constant_tensors
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.interface import type_name
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.value_info import clear_shapes, dimensions
from onnxgate_workers.engine.graph.walk import graphs_within
from onnxgate_workers.engine.runtime import random_operators

#: Folding an Expand or a Tile into a larger weight than this would bloat the file.
_MAX_FOLDED_VALUES = 2**18
_MAX_ROUNDS = 8
#: onnxscript folds with onnx's reference code, which gets other operators wrong in some opsets.
_FOLDED = frozenset(
    {"Abs", "Add", "And", "Cast", "Ceil", "Clip", "Concat", "Cos", "CumSum", "Div", "Equal", "Erf"}
    | {"Exp", "Expand", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "Gemm"}
    | {"Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Log", "MatMul", "Max"}
    | {"Min", "Mod", "Mul", "Neg", "NonZero", "Not", "Or", "Pow", "Range", "Reciprocal", "ReduceL2"}
    | {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Reshape"}
    | {"Round", "ScatterND", "Shape", "Sigmoid", "Sign", "Sin", "Size", "Slice", "Sqrt", "Squeeze"}
    | {"Sub", "Sum", "Tanh", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where", "Xor"}
)
_HIDDEN_DOMAIN = "onnxgate.hidden"


def _neutral_operand_rules(op_type: str, neutral: int) -> Sequence[pattern.RewriteRule]:
    """onnxscript's own rules for `x + 0` and `x * 1` have a tolerance, and remove an epsilon."""
    exact = partial(pattern.Constant, neutral, rel_tol=0, abs_tol=0)
    rule = pattern.RewriteRule(
        lambda op, x: getattr(op, op_type)(x, exact()), lambda op, x, **_: op.Identity(x)
    )
    return rule.commute()


#: Not the default set, which has a rule of quadratic time and others that only change the form.
_RULES = (
    *_neutral_operand_rules("Add", 0),
    *_neutral_operand_rules("Sub", 0),
    *_neutral_operand_rules("Mul", 1),
    *_neutral_operand_rules("Div", 1),
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.collapse_slice_rule,
    rules.dropout_zero_rule,
    rules.reshape_reshape_rule,
    rules.transpose_transpose_rule,
    rules.successive_relu_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.fuse_batchnorm_into_gemm_rule,
    rules.fuse_pad_into_conv_rule,
)


def optimized(model: OnnxModel) -> ModelProto:
    separate_scopes(model.proto.graph)
    whole = model.loaded()
    _forget_unchecked_types(whole.graph)
    rewritten = ir.serde.deserialize_model(whole)
    _optimize(rewritten, element_types(model), random_operators(whole))
    result = ir.serde.serialize_model(rewritten)
    constant_tensors(result.graph)  # before opset 12, a Constant cannot hold plain numbers
    _restore_subgraph_inputs(model.proto.graph, result.graph)
    return result


def _optimize(model: ir.Model, types: Mapping[str, int], random: list[str]) -> None:
    lift = passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)
    fold = partial(
        optimizer.fold_constants_ir,
        onnx_shape_inference=True,
        input_size_limit=_MAX_FOLDED_VALUES,
        output_size_limit=_MAX_FOLDED_VALUES,
        should_fold=lambda node: None if _can_fold(node) else False,
    )
    # onnx-ir would merge two such nodes, though they give different results.
    has_hidden_randomness = "Bernoulli" in random or bool(random and model.functions)
    tidy = ir.passes.Sequential(
        rewriter.RewritePass(_RULES),
        passes.IdentityEliminationPass(),
        passes.RemoveUnusedNodesPass(),
        passes.DeduplicateInitializersPass(),
        *([] if has_hidden_randomness else [passes.CommonSubexpressionEliminationPass()]),
    )
    for _ in range(_MAX_ROUNDS):
        results = [lift(model)]
        with _hidden([node for node in model.graph.all_nodes() if _is_misread(node, model, types)]):
            results.append(fold(model))
        results.append(tidy(model))
        if not any(result.modified for result in results):
            break
    ir.passes.Sequential(passes.NameFixPass(), passes.ClearMetadataAndDocStringPass())(model)


def _can_fold(node: ir.Node) -> bool:
    """onnxscript fails to store a folded tensor of strings."""
    dtypes = {value.dtype for value in (*node.inputs, *node.outputs) if value is not None}
    return node.op_type in _FOLDED and ir.DataType.STRING not in dtypes


def _is_misread(node: ir.Node, model: ir.Model, types: Mapping[str, int]) -> bool:
    """Whether onnxscript may infer another size than a runtime gives, or write a wrong node."""
    match node.op_type if not node.domain else None:
        case "Resize" | "Upsample":  # a runtime rounds 10 * 0.7 to 7, and inference to 6
            return not _has_exact_scales(node)
        case "AveragePool" | "LpPool" | "MaxPool":
            return _may_drop_a_window(node)
        case "ConcatFromSequence" | "SplitToSequence":  # replaced with nodes of opset 18
            return model.opset_imports[""] < 18
        case "Abs":  # any sum of sizes is taken to be positive
            return types.get(node.outputs[0].name or "") == TensorProto.INT64
    return False


def _has_exact_scales(node: ir.Node) -> bool:
    if any(node.inputs[3:]):  # it has sizes
        return True
    scales = node.inputs[:3][-1]
    tensor = None if scales is None else scales.const_value
    return tensor is not None and not np.any(tensor.numpy() * 16 % 1)


def _may_drop_a_window(pool: ir.Node) -> bool:
    """With `ceil_mode`, a runtime leaves out a last window that starts in the padding."""
    kernel = np.array(pool.attributes.get_ints("kernel_shape", ()))
    strides = pool.attributes.get_ints("strides") or 1
    end_pads = np.array(pool.attributes.get_ints("pads", ())[len(kernel) :] or 0)
    return bool(pool.attributes.get_int("ceil_mode") and np.any(end_pads + strides > kernel))


@contextmanager
def _hidden(nodes: Sequence[ir.Node]) -> Iterator[None]:
    """onnxscript neither infers nor rewrites a node of a domain that it does not know."""
    for node in nodes:
        node.domain = _HIDDEN_DOMAIN
    yield
    for node in nodes:
        node.domain = ""


def _forget_unchecked_types(graph: GraphProto) -> None:
    """A runtime checks the inputs' fixed sizes, but not that equal names mean equal sizes."""
    for scope in graphs_within(graph):
        clear_shapes((*scope.output, *(() if scope is graph else scope.input)))
        for value in (*scope.input, *scope.output, *scope.value_info):
            if "map<" in type_name(value.type):  # which onnx-ir cannot read
                value.ClearField("type")
    for number, dimension in enumerate(dimensions(graph)):
        if not dimension.HasField("dim_value") or dimension.dim_value < 0:
            dimension.dim_param = f"dimension_{number}"


def _restore_subgraph_inputs(old: GraphProto, new: GraphProto) -> None:
    """onnxruntime needs them declared. Other shapes hold the dimensions' temporary names."""
    types: dict[str, TypeProto] = {v.name: v.type for g in graphs_within(old) for v in g.input}
    for scope in graphs_within(new):
        clear_shapes((*scope.output, *scope.value_info))
        for value in scope.input:
            value.type.CopyFrom(types.get(value.name, value.type))
