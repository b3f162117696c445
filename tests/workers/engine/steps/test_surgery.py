import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import AttributeProto
from pydantic import ValidationError

from tests.support.cases import BIAS, X_TO_Y, W, X, branch_model, relu, softmax

LAYER = X_TO_Y + "{ [project] h = MatMul(x, w) [squash] r = Relu(h) y = Neg(r) }"


@pytest.fixture
def layer(upload):
    return upload(LAYER, {"x": X}, weights={"w": W})


def node(op_type, inputs, outputs, **more):
    return {"op_type": op_type, "inputs": inputs.split(), "outputs": outputs.split(), **more}


def replace(*nodes, name="squash"):
    return {"op": "replace_node", "name": name, "nodes": list(nodes)}


def test_replacement_nodes_may_come_in_any_order_and_the_others_keep_theirs(layer):
    child = layer.edit(
        replace(node("Max", "h zero", "r"), node("Constant", "", "zero", attributes={"value": 0.0}))
    )
    assert child.operators == ["MatMul", "Constant", "Max", "Neg"]
    assert_allclose(child.run(x=X)[0], -relu(X @ W))
    assert child.verdict == "passed"


def test_a_step_that_changes_the_outputs_makes_a_version_that_the_goldens_judge(layer):
    child = layer.edit(replace(node("Tanh", "h", "r")))
    assert child.checks["equivalence"].outcome == "warn"
    assert child.checks["regression"].outcome == "fail"


def test_an_attribute_takes_its_type_from_the_schema(layer):
    child = layer.edit(replace(node("LeakyRelu", "h", "r", attributes={"alpha": 2})))
    assert child.proto.graph.node[1].attribute[0].type == AttributeProto.FLOAT
    assert_allclose(child.run(x=X)[0], -np.where(X @ W < 0, 2 * X @ W, X @ W))


def test_a_node_in_a_branch_can_be_replaced_by_one_that_reads_an_outer_value(upload):
    model = branch_model()
    inner = model.graph.node[1].attribute[0].g.node[0].output[0]
    child = upload(model).edit(replace(node("Exp", "hidden", inner), name=inner))
    assert_allclose(child.run(x=X, flag=np.array(True))[1], np.exp(relu(X)), rtol=1e-6)


def test_a_node_inserted_after_an_input_is_read_by_branches_too(upload):
    parent = upload(branch_model())
    child = parent.edit({"op": "insert_node", "after": "x", "op_type": "Neg"})
    for flag in map(np.array, (True, False)):
        assert_array_equal(child.run(x=X, flag=flag), parent.run(x=-X, flag=flag))


@pytest.mark.parametrize("place", ["before", "after"])
def test_an_output_keeps_its_name_and_gives_the_inserted_nodes_result(layer, place):
    child = layer.edit({"op": "insert_node", place: "y", "op_type": "Softmax"})
    assert child.interface == layer.interface
    assert_allclose(child.run(x=X)[0], softmax(-relu(X @ W)), rtol=1e-5)


def test_only_the_listed_consumers_are_rewired(upload):
    parent = upload(X_TO_Y + "{ a = Relu(x) y = Add(a, x) }")
    child = parent.edit({"op": "insert_node", "after": "x", "op_type": "Neg", "consumers": ["a"]})
    assert_array_equal(child.run(x=X)[0], relu(-X) + X)


def test_a_recipe_can_add_a_weight_and_then_use_it(layer):
    child = layer.edit(
        {"op": "set_initializer", "name": "bias", "values": BIAS.tolist()},
        {"op": "insert_node", "after": "h", "op_type": "Add", "extra_inputs": ["bias"]},
    )
    assert_allclose(child.run(x=X)[0], -relu(X @ W + BIAS))


def test_recorded_types_follow_the_surgery(layer):
    child = layer.edit(
        {"op": "infer_shapes"},
        {"op": "insert_node", "after": "h", "op_type": "Transpose"},
        {"op": "insert_node", "after": "r", "op_type": "Cast", "attributes": {"to": "float64"}},
    )
    assert child.interface["y"] == "float64[3, 2]"
    assert child.checks["onnx_checker"].outcome == "pass"
    assert_allclose(child.run(x=X)[0], -relu(X @ W).T)


@pytest.mark.parametrize(
    ("address", "expected"), [("squash", -(X @ W)), ("y", relu(X @ W)), ("project", -relu(X))]
)
def test_a_removed_node_is_bypassed(layer, address, expected):
    child = layer.edit({"op": "remove_node", "name": address})
    assert len(child.operators) == 2
    assert child.interface == layer.interface
    assert_allclose(child.run(x=X)[0], expected)


def test_removing_the_only_node_leaves_an_identity(upload):
    child = upload(X_TO_Y + "{ y = Relu(x) }").edit({"op": "remove_node", "name": "y"})
    assert_array_equal(child.run(x=X)[0], X)


def test_a_node_whose_second_output_is_read_is_not_removed(upload):
    parent = upload("(float[2,3] x) => (float[1,3] y) { a, b = Split(x) y = Add(a, b) }")
    assert "`b`" in parent.refusal({"op": "remove_node", "name": "a"})


def test_an_attribute_can_be_set_and_removed(upload):
    parent = upload(X_TO_Y + "{ y = Softmax(x) }")
    step = {"op": "set_attribute", "node": "y", "name": "axis"}
    child = parent.edit(step | {"value": 0})
    assert_allclose(child.run(x=X)[0], softmax(X.T).T, rtol=1e-5)
    assert child.edit(step | {"value": 0}) is child
    assert child.edit(step).proto == parent.proto


def test_a_weight_keeps_its_dtype(layer):
    child = layer.edit({"op": "set_initializer", "name": "w", "values": 2, "shape": [3, 3]})
    assert_allclose(child.run(x=X)[0], -relu(X @ np.full((3, 3), 2)))
    assert layer.edit({"op": "set_initializer", "name": "w", "values": W.tolist()}) is layer


def test_an_input_can_be_frozen(upload):
    child = upload(branch_model()).edit(
        {"op": "set_initializer", "name": "flag", "values": True},
        {"op": "remove_initializer_inputs"},
    )
    assert "flag" not in child.interface
    assert_array_equal(child.run(x=X), upload(branch_model()).run(x=X, flag=np.array(True)))


def test_nodes_can_swap_names_and_a_nameless_one_gets_one(layer):
    names = {"project": "squash", "squash": "project", "y": "negate"}
    child = layer.edit({"op": "rename_nodes", "names": names})
    assert [node.name for node in child.proto.graph.node] == list(names.values())
    assert child.is_proven


def weight(values, **more):
    return {"op": "set_initializer", "name": "w", "values": values, **more}


def with_attributes(op_type, **attributes):
    return replace(node(op_type, "h", "r", attributes=attributes))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (replace(node("Tanh", "h", "r"), name="sqash"), "Did you mean `squash`?"),
        (replace(node("Tanh", "h", "other")), "`r`, which is still read"),
        (replace(node("Tanh", "nothing", "r")), "no value `nothing`"),
        (replace(node("Tanh", "y", "r")), "cycle"),
        (replace(node("Tanh", "h", "r"), node("Abs", "x", "w")), "value `w` already"),
        (replace(node("Tanh", "h", "r", name="project")), "node `project` already"),
        (replace(node("Tanhh", "h", "r")), "Did you mean `Tanh`?"),
        (replace(node("Gelu", "h", "r")), "convert_opset"),
        (replace(node("Add", "h", "r")), "input size 1"),
        (replace(node("Cast", "h", "r")), "'to' is missing"),
        (with_attributes("Softmax", axes=1), "Did you mean `axis`?"),
        (with_attributes("Softmax", axis=0.5), "cannot hold `0.5`"),
        (with_attributes("Softmax", axis="last"), "cannot hold `last`"),
        (with_attributes("Softmax", axis=2**70), "cannot hold"),
        (with_attributes("Softmax", axis=2**63), "cannot hold"),
        (with_attributes("Softmax", axis=[1]), "takes an integer"),
        (with_attributes("Softmax", axis={"values": 1}), "not a tensor"),
        (with_attributes("Transpose", perm=[0, [1]]), "cannot hold `[1]`"),
        (with_attributes("Cast", to="floot32"), "Did you mean `float32`?"),
        (with_attributes("If", then_branch=1), "GRAPH"),
        (weight([[1, 2], [3]]), "ragged"),
        (weight([[[1, 2], [3, 4]], [[1], [2]]]), "ragged"),
        (weight([1, 2], shape=[3, 3]), "takes 9 values"),
        (weight(1e39), "cannot hold `1e+39`"),
        (weight(300, dtype="uint8"), "cannot hold `300`"),
        (weight(8, dtype="int4"), "cannot hold `8`"),
        (weight(["a", 1], dtype="string"), "cannot hold `1`"),
        (weight(0, shape=[2**20, 2**20]), "larger than 2.0 GiB"),
        (weight(0, shape=[0, 2**62, 2**62]), "impossible"),
        (weight(0) | {"name": "h"}, "MatMul node produces it"),
        (weight(0) | {"name": "x"}, "Input `x` is float32[2, 3]"),
        ({"op": "insert_node", "before": "x", "op_type": "Abs"}, "No node produces `x`"),
        ({"op": "insert_node", "after": "x", "op_type": "Abs", "consumers": ["y"]}, "not read `x`"),
        ({"op": "remove_node", "name": "squash", "input": 1}, "no input 1"),
        ({"op": "set_attribute", "node": "squash", "name": "alpha"}, "no attribute `alpha`"),
        ({"op": "rename_nodes", "names": {"squash": "project"}}, "2 nodes would be called"),
        ({"op": "rename_nodes", "names": {"squash": "a", "r": "b"}}, "both `a` and `b`"),
        ({"op": "transpose_around", "node": "project", "perm": [1, 0]}, "MatMul node `project`"),
        ({"op": "transpose_around", "node": "squash", "perm": [1, 0, 2]}, "`h`"),
    ],
)
def test_a_step_that_cannot_be_done_is_refused_with_the_cause(upload, step, cause):
    assert cause in upload(LAYER, weights={"w": W}).refusal(step)


@pytest.mark.parametrize(
    "step",
    [
        {"op": "transpose_around", "node": "squash", "perm": [0, 0]},
        {"op": "insert_node", "op_type": "Abs"},
        {"op": "externalize", "location": "../weights"},
        weight([float("nan")]),
        weight([None]),
        weight({"a": 1}),
    ],
)
def test_a_malformed_step_never_reaches_the_model(layer, step):
    with pytest.raises(ValidationError):
        layer.edit(step)


def test_numbers_that_are_not_finite_can_be_written_as_strings(layer):
    child = layer.edit(weight(["-inf", 1, 2], shape=[3, 1]))
    assert child.proto.graph.initializer[0].raw_data == np.float32([-np.inf, 1, 2]).tobytes()
