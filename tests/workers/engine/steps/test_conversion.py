import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper

from tests.support.cases import X, relu, relu_model

WIDE = np.random.default_rng(0).standard_normal((3, 4096), np.float32)
DENSE = "(float[2,3] x) => (float[2,4096] y) { [dense] h = MatMul(x, w) y = Tanh(h) }"


@pytest.fixture
def dense(upload):
    return upload(DENSE, {"x": X}, weights={"w": WIDE})


def test_simplifying_removes_no_op_nodes_and_shares_the_unchanged_weights(upload):
    text = """(float[2,3] x) => (float[2,4096] y) {
        same = Identity(x) cast = Cast <to = 1> (same) y = MatMul(cast, w)
    }"""
    child = upload(text, {"x": X}, weights={"w": WIDE}).edit({"op": "simplify"})
    assert child.operators == ["MatMul"]
    assert child.new_bytes < 1000
    assert child.verdict == "passed"


def test_an_input_with_a_default_is_not_folded_away(upload):
    text = """(float[2,3] x, float gain) => (float[2,3] y) {
        twice = Add(gain, gain) same = Identity(x) y = Mul(same, twice)
    }"""
    child = upload(text, weights={"gain": np.float32(1)}).edit({"op": "simplify"})
    assert_allclose(child.run(x=X, gain=np.array(5, np.float32))[0], 10 * X)
    assert_allclose(child.run(x=X)[0], 2 * X)


@pytest.mark.parametrize(("source", "target"), [(13, 18), (18, 13), (11, 21)])
def test_an_operator_that_changed_its_form_keeps_its_meaning(upload, source, target):
    axes = "(r, axes)" if source == 18 else "<axes = [1]> (r)"
    text = f"(float[2,3] x) => (float[2,1] y) {{ r = Relu(x) y = ReduceMean {axes} }}"
    parent = upload(text, weights={"axes": np.array([1])}, opset=source)
    child = parent.edit({"op": "convert_opset", "version": target})
    assert child.proto.opset_import[0].version == target
    assert_allclose(child.run(x=X)[0], relu(X).mean(axis=1, keepdims=True))


def test_a_model_with_unknown_ir_and_opset_versions_is_repaired(upload):
    parent = upload(relu_model(ir_version=99, opset=99))
    assert parent.checks["runtime_load"].outcome == "fail"
    child = parent.edit(
        {"op": "convert_opset", "version": 17}, {"op": "set_ir_version", "version": 8}
    )
    assert_allclose(child.run(x=X)[0], relu(X))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "convert_opset", "version": 500}, "Opset 500 is unknown"),
        ({"op": "set_ir_version", "version": 500}, "must be from 3"),
        ({"op": "set_ir_version", "version": 7}, "needs IR version 8 for opset 17"),
        ({"op": "to_float16", "keep_operators": ["Tan"]}, "Did you mean `Tanh`?"),
        ({"op": "quantize_dynamic", "keep_nodes": ["dens"]}, "Did you mean `dense`?"),
    ],
)
def test_an_impossible_conversion_is_refused(dense, step, cause):
    assert cause in dense.refusal(step)


def test_an_ir_version_that_lacks_a_used_type_is_refused(upload):
    model = relu_model(ir_version=10)
    model.graph.initializer.append(helper.make_tensor("packed", TensorProto.INT4, [2], [1, 2]))
    assert "`packed`" in upload(model).refusal({"op": "set_ir_version", "version": 9})
