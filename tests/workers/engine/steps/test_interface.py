import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from tests.support.cases import X_TO_Y, W, X, parse, relu, two_heads_model

CHAIN = X_TO_Y + "{ h = MatMul(x, w) r = Relu(h) y = Neg(r) }"


@pytest.fixture
def chain(upload):
    return upload(CHAIN, {"x": X}, weights={"w": W})


def test_a_new_output_has_no_goldens_and_the_report_says_so(chain):
    child = chain.edit({"op": "add_outputs", "names": ["h"]})
    assert_allclose(child.run(x=X)[1], X @ W)
    assert child.is_proven
    assert child.verdict == "failed"
    assert "no expected values for output `h`" in child.checks["regression"].message


def test_a_rank_that_inference_cannot_find_is_taken_from_a_run(upload):
    parent = upload("(float[a,b] x) => (float[a,b] y) { s = Squeeze(x) y = Add(x, s) }", {"x": X})
    assert parent.edit({"op": "add_outputs", "names": ["s"]}).interface["s"] == "float32[?, ?]"


@pytest.mark.parametrize(
    "step",
    [
        {"op": "remove_outputs", "names": ["a"]},
        {"op": "extract", "inputs": ["x"], "outputs": ["b"]},
    ],
)
def test_goldens_carry_over_to_fewer_outputs(upload, step):
    child = upload(two_heads_model(), {"x": X}).edit(step)
    assert_array_equal(child.run(x=X), [-X])
    assert child.verdict == "passed"


def test_a_part_cut_from_the_middle_is_proven_and_lacks_goldens(chain):
    child = chain.edit({"op": "extract", "inputs": ["h"], "outputs": ["r"]})
    assert child.operators == ["Relu"]
    assert not child.proto.graph.initializer
    assert_array_equal(child.run(h=X)[0], relu(X))
    assert "gives the whole model's values in 1 case" in child.notes
    assert "no values for input `h`" in child.checks["regression"].message


def test_a_cut_can_take_one_output_of_a_node_that_is_still_needed(upload):
    parent = upload("(float[2,3] x) => (float[1,3] y) { a, b = Split(x) y = Sub(a, b) }")
    child = parent.edit({"op": "extract", "inputs": ["x", "a"], "outputs": ["y"]})
    assert_array_equal(child.run(x=X, a=W[:1])[0], W[:1] - X[1:])


def test_the_part_before_an_unknown_operator_can_be_extracted(upload):
    parent = upload(X_TO_Y + "{ r = Relu(x) y = vendor.Magic(r) }", domain="vendor")
    child = parent.edit({"op": "extract", "inputs": ["x"], "outputs": ["r"]})
    assert_array_equal(child.run(x=X)[0], relu(X))
    assert "not compared" in child.notes


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "add_outputs", "names": ["hh"]}, "Did you mean `h`?"),
        ({"op": "remove_outputs", "names": ["h"]}, "no output `h`"),
        ({"op": "remove_outputs", "names": ["y"]}, "would have no output"),
        ({"op": "extract", "inputs": [], "outputs": ["r"]}, "depend on `x`"),
    ],
)
def test_an_impossible_interface_is_refused(chain, step, cause):
    assert cause in chain.refusal(step)


def test_unlisting_the_weights_of_an_ir_3_model_raises_its_ir_version(upload):
    text = "(float[2,3] x, float[3,3] w) => (float[2,3] y) { y = MatMul(x, w) }"
    parent = upload(text, {"x": X}, weights={"w": W}, ir_version=3, opset=8)
    child = parent.edit({"op": "remove_initializer_inputs"})
    assert (list(child.interface), child.proto.ir_version) == (["x", "y"], 4)
    assert child.verdict == "passed"


def test_metadata_that_a_step_does_not_name_stays(upload):
    model = parse(X_TO_Y + "{ y = Relu(x) }")
    helper.set_model_props(model, {"keep": "鸟", "change": "old", "drop": "old"})
    metadata = {"change": "new", "drop": None, "add": ""}
    child = upload(model).edit({"op": "set_metadata", "metadata": metadata, "doc_string": "Text"})
    found = {entry.key: entry.value for entry in child.proto.metadata_props}
    assert (found, child.proto.doc_string) == ({"keep": "鸟", "change": "new", "add": ""}, "Text")


def test_an_input_that_no_output_needs_can_be_left_out(upload):
    text = "(float[2,3] x, float[2,3] z) => (float[2,3] a, float[2,3] b) { a = Abs(x) b = Neg(z) }"
    parent = upload(text, {"x": X, "z": np.ones_like(X)})
    child = parent.edit({"op": "extract", "inputs": ["x"], "outputs": ["a"]})
    assert child.is_proven
    assert child.verdict == "passed"
