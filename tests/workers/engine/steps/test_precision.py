import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto

from tests.support.cases import X_TO_Y, X, parse

WIDE = np.random.default_rng(0).standard_normal((3, 4096), np.float32)
DENSE = "(float[2,3] x) => (float[2,4096] y) { [dense] h = MatMul(x, w) y = Tanh(h) }"
LOOSE = {"tolerances": {"*": {"min_cosine": 0.99}}}


@pytest.fixture
def dense(upload):
    return upload(DENSE, {"x": X}, weights={"w": WIDE})


def weight_types(version):
    return {tensor.data_type for tensor in version.proto.graph.initializer if tensor.dims}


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
