import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper

from tests.support.cases import X_TO_Y, X, parse, relu, relu_model

WIDE = np.random.default_rng(0).standard_normal((3, 4096), np.float32)
DENSE = "(float[2,3] x) => (float[2,4096] y) { [dense] h = MatMul(x, w) y = Tanh(h) }"
LOOSE = {"tolerances": {"*": {"min_cosine": 0.99}}}


@pytest.fixture
def dense(upload):
    return upload(DENSE, {"x": X}, weights={"w": WIDE})


def weight_types(version):
    return {tensor.data_type for tensor in version.proto.graph.initializer if tensor.dims}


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


@pytest.mark.parametrize(
    ("op", "dtype"), [("to_float16", TensorProto.FLOAT16), ("quantize_dynamic", TensorProto.INT8)]
)
def test_lower_precision_passes_only_under_a_tolerance_that_allows_it(upload, dense, op, dtype):
    strict = dense.edit({"op": op})
    assert weight_types(strict) == {dtype}
    assert strict.interface == dense.interface
    assert strict.checks["regression"].outcome == "fail"
    assert upload(DENSE, {"x": X}, LOOSE, weights={"w": WIDE}).edit({"op": op}).verdict == "passed"


@pytest.mark.parametrize(("op", "share"), [("to_float16", 2), ("quantize_dynamic", 4)])
def test_external_data_stays_external_and_shrinks(dense, op, share):
    child = dense.edit({"op": "externalize", "location": "weights.bin"}).edit({"op": op})
    assert (child.path.parent / "weights.bin").stat().st_size == WIDE.nbytes // share
    assert_allclose(child.run(x=X)[0], np.tanh(X @ WIDE), atol=0.2)


def test_a_kept_node_keeps_its_float32_weight(dense):
    halved = dense.edit({"op": "to_float16", "keep_nodes": ["dense"]})
    assert weight_types(halved) == {TensorProto.FLOAT}
    assert dense.edit({"op": "quantize_dynamic", "keep_nodes": ["dense"]}) is dense


def test_values_that_float16_cannot_hold_are_reported(upload):
    model = parse(X_TO_Y + "{ big = Constant <value_float = 1e9> () y = Div(x, big) }")
    assert "Clamped values of `big`" in upload(model).edit({"op": "to_float16"}).notes


def test_an_operator_that_stays_float32_may_be_in_a_branch(upload):
    text = """(float[2,3] x, bool flag) => (float[2,3] y) {
        y = If(flag) <
            then_branch = a () => (float[2,3] t) { n = Neg(x) m = Max(n, x) t = Min(m, n) },
            else_branch = b () => (float[2,3] e) { e = Abs(x) }
        >
    }"""
    child = upload(text).edit({"op": "to_float16"})
    assert_allclose(child.run(x=X, flag=np.array(True))[0], -X)


@pytest.mark.parametrize("step", [{"op": "to_float16"}, {"op": "convert_opset", "version": 17}])
def test_weights_that_ir_3_had_to_list_as_inputs_are_converted_too(upload, step):
    text = DENSE.replace("x)", "x, float[3,4096] w)", 1)
    child = upload(text, {"x": X}, LOOSE, weights={"w": WIDE}, ir_version=3, opset=8).edit(step)
    assert list(child.interface) == ["x", "y"]
    assert child.verdict == "passed"
