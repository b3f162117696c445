"""What holds for all steps alike."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

from onnxgate.domain.steps import Step
from onnxgate_workers.engine.steps import STEPS
from tests.support.cases import X
from tools import step_reference

RICH = """
<ir_version: 10, opset_import: ["": 17, "local": 1, "ai.onnx.ml": 3], producer_name: "trainer",
 producer_version: "7", domain: "org", model_version: 3, doc_string: "About the model",
 metadata_props: ["characters": "鸟"]>
main (float[1,3] x, float[1] gain) => (float[1,512] y, float[1,512] spare, seq(map(int64,float)) z)
<float[1] gain = {2.0}>
{
    [idle] same = Identity(x)
    [dense] h = MatMul(same, w)
    [scale] scaled = Mul(h, gain)
    [shift] shifted = Add(scaled, sparse)
    [call] doubled = local.Double(shifted)
    [twin] y = Softmax <axis = 1> (doubled)
    [twin] spare = Neg(h)
    [reduce] mean = ReduceMean <axes = [1]> (h)
    [zip] z = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 2, 3]> (x)
}
<domain: "local", opset_import: ["": 17]>
Double (a) => (b) { b = Add(a, a) }
"""
IDENTITY = {"op_type": "Identity", "inputs": ["x"], "outputs": ["same"], "name": "other"}
EXAMPLES = {
    "rename": {"names": {"y": "scores"}},
    "replace_node": {"name": "same", "nodes": [IDENTITY]},
    "insert_node": {"after": "h", "op_type": "Abs"},
    "remove_node": {"name": "idle"},
    "set_attribute": {"node": "y", "name": "axis", "value": -1},
    "set_initializer": {"name": "w", "values": 1, "shape": [3, 512]},
    "rename_nodes": {"names": {"y": "last"}},
    "transpose_around": {"node": "y", "perm": [1, 0]},
    "add_outputs": {"names": ["h"]},
    "remove_outputs": {"names": ["spare"]},
    "extract": {"inputs": ["x"], "outputs": ["y"]},
    "set_metadata": {"doc_string": "About the model", "metadata": {"owner": "pipeline"}},
    "set_shapes": {"shapes": {"x": [2, 3]}},
    "convert_opset": {"version": 18},
    "set_ir_version": {"version": 9},
}
NOT_REPEATABLE = {"rename", "insert_node", "remove_node", "transpose_around", "remove_outputs"}
INLINING = {"convert_opset", "to_float16"}
#: How the comparison with the parent ends, and why, for the examples that do not pass it.
NOT_EQUIVALENT = {
    "insert_node": ("warn", "meant to change the outputs"),
    "set_initializer": ("warn", "meant to change the outputs"),
    "to_float16": ("warn", "meant to change the outputs"),
    "quantize_dynamic": ("warn", "meant to change the outputs"),
    "quantize_static": ("warn", "meant to change the outputs"),
    "set_shapes": ("skip", "`x` is float32[2, 3]"),
    "unique_node_names": ("skip", "two nodes with same node name"),
}
OPS = list(step_reference.schemas())


def rich_model():
    model = onnx.parser.parse_model(RICH)
    graph = model.graph
    weight = np.random.default_rng(0).standard_normal((3, 512), np.float32)
    graph.initializer.append(helper.make_tensor("w", 1, weight.shape, weight))
    values = numpy_helper.from_array(np.float32([1.5]), "sparse")
    graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([4])), [512])
    )
    graph.doc_string = "About the graph"
    graph.metadata_props.add(key="stage", value="final")
    graph.node[2].metadata_props.add(key="source", value="model.py")
    return model


def preserved_fields(model):
    graph = model.graph
    scale = next(node for node in graph.node if node.name == "scale")
    return {
        "producer": (model.producer_name, model.producer_version, model.domain),
        "about": (model.model_version, model.doc_string, graph.name, graph.doc_string),
        "metadata": (model.metadata_props[0], *graph.metadata_props, *scale.metadata_props),
        "domains": [entry.domain for entry in model.opset_import],
        "sparse": list(graph.sparse_initializer),
    }


@pytest.mark.parametrize("op", OPS)
def test_a_step_loses_nothing_silently_and_changes_nothing_the_second_time(upload, op):
    model, step = rich_model(), {"op": op, **EXAMPLES.get(op, {})}
    if op != "unique_node_names":
        model.graph.node[6].name = "negate"
    if op == "toposort":
        model.graph.node.reverse()
    parent = upload(model, None if op == "unique_node_names" else {"x": X[:1]})
    if op == "internalize":
        parent = parent.edit({"op": "externalize"})
    child = parent.edit(step)

    assert child is not parent
    assert child.checks["runtime_load"].outcome == "pass", child.checks["runtime_load"].message
    equivalence = child.checks["equivalence"]
    outcome, reason = NOT_EQUIVALENT.get(op, ("pass", ""))
    assert equivalence.outcome == outcome, equivalence.message
    assert reason in equivalence.message
    result = onnx.load(child.path)
    assert preserved_fields(result) == preserved_fields(model)
    if op in INLINING:
        assert "Inlined the local function `Double`" in child.notes
    else:
        assert result.functions == model.functions
    if op not in NOT_REPEATABLE:
        assert child.edit(step) is child


@pytest.mark.parametrize("op", ["set_shapes", "unique_node_names"])
def test_a_step_that_the_gate_cannot_compare_still_keeps_the_outputs(upload, op):
    valid = rich_model()
    valid.graph.node[6].name = "negate"
    parent = upload(rich_model() if op == "unique_node_names" else valid)
    child = parent.edit({"op": op, **EXAMPLES.get(op, {})})

    rows = X if op == "set_shapes" else X[:1]
    y, spare, _ = child.run(x=rows)
    singles = [upload(valid).run(x=row[None]) for row in rows]
    assert_allclose(y, np.concatenate([single[0] for single in singles]), rtol=1e-4, atol=1e-6)
    assert_allclose(spare, np.concatenate([single[1] for single in singles]), rtol=1e-4, atol=1e-6)


def test_a_steps_function_is_in_the_module_named_like_that_of_its_type():
    for kind, function in STEPS.items():
        assert function.__module__.rpartition(".")[2] == kind.__module__.rpartition(".")[2]


def test_every_step_has_a_function_and_words_for_the_history():
    kinds = Step.__origin__.__args__
    assert list(STEPS) == list(kinds)
    phrases = {
        kind.model_validate({"op": op, **EXAMPLES.get(op, {})}).in_words()
        for op, kind in zip(OPS, kinds, strict=True)
    }
    assert len(phrases) == len(kinds)


def test_the_reference_is_current():
    page = step_reference.PAGE.read_text("utf-8")
    assert page == step_reference.render(), "run `python -m tools.step_reference`"
