import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto

from tests.support.cases import X_TO_Y, X, parse
from tests.support.edits import assert_same_outputs, ints, noise

WIDE = np.random.default_rng(0).standard_normal((3, 4096), np.float32)
DENSE = "(float[2,3] x) => (float[2,4096] y) { [dense] h = MatMul(x, w) y = Tanh(h) }"
HALVE = {"op": "to_float16"}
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
    assert halved.operators == ["MatMul", "Cast", "Tanh", "Cast"]
    assert weight_types(halved) == {TensorProto.FLOAT}
    assert weight_types(halved.edit(HALVE)) == {TensorProto.FLOAT16}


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


SQUARES = "s = Mul(h, h) f = Identity(s) m = ReduceMean <axes = [-1]> (f) n = Sqrt(m) o = Div(h, n)"
NORMALIZERS = {
    "by name": (f"{SQUARES} y = Neg(o) }}", {"keep_nodes": ["s", "m", "n", "o"]}),
    "by operator": (f"{SQUARES} y = Neg(o) }}", {"keep_operators": ["Mul", "Reduce*", "Sqrt"]}),
    "a whole If": (
        f"""yes = Constant <value = bool {{1}}> () y = If(yes) <
            then_branch = a () => (float[N,8] o) {{ {SQUARES} }},
            else_branch = b () => (float[N,8] o) {{ o = Neg(h) }}> }}""",
        {"keep_nodes": ["y"]},
    ),
    "a function": (
        f"""[norm_1] y = local.Norm(h) }}
            <domain: "local", opset_import: ["": 17]> Norm (h) => (o) {{ {SQUARES} }}""",
        {"keep_nodes": ["norm_*"]},
    ),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_values_between_kept_nodes_stay_float32_and_do_not_overflow(upload, name):
    rest, options = NORMALIZERS[name]
    text = "(float[N,8] x) => (float[N,8] y) { h = MatMul(x, w) " + rest
    parent = upload(text, weights={"w": noise(8, 8)}, domain="local")
    child = parent.edit(HALVE | options)
    assert weight_types(child) == {TensorProto.FLOAT16}
    assert_same_outputs(child, parent, 1e-2, x=noise(2, 8, scale=300))


def test_a_kept_node_reads_the_exact_constant_that_it_shares(upload):
    text = """(float[2,3] x) => (float[2,3] y, float[2,3] z) {
        tiny = Constant <value_float = 1e-20> () y = Mul(x, tiny) z = Add(x, tiny)
    }"""
    child = upload(text).edit({**HALVE, "keep_nodes": ["y"]})
    assert_allclose(child.run(x=X)[0], X * 1e-20)


RESIZE = 'y = Resize <mode = "nearest"> '
SIZES = {
    "constant scales": "s = Constant <value_floats = [1.0, 1.0, 0.8, 0.8]> () "
    + f'{RESIZE} (c, "", s)',
    "computed scales": "s = Concat <axis = 0> (ones, factor, factor) " + f'{RESIZE} (c, "", s)',
    "scales from a branch": """yes = Constant <value = bool {1}> () s = If(yes) <
        then_branch = a () => (float[4] t) { h = Neg(factor) f = Neg(h)
                                             t = Concat <axis = 0> (ones, f, f) },
        else_branch = b () => (float[4] e) { e = Concat <axis = 0> (ones, ones) }> """
    + f'{RESIZE} (c, "", s)',
    "scales into a Loop": f"""h = Neg(factor) f = Neg(h) s = Concat <axis = 0> (ones, f, f)
        once = Constant <value_int = 1> () y, z = Loop(once, "", c, s) <body = body
        (int64 i, bool go, float[1,2,A,B] a, float[4] t) => (bool go, float[1,2,C,D] y, float[4] u)
        {{ u = Identity(t) {RESIZE} (a, "", t) }}>""",
    "computed sizes": """d = Shape(c) f = Cast <to = 1> (d) s = Concat <axis = 0> (ones, factor,
        factor) m = Mul(f, s) r = Floor(m) i = Cast <to = 7> (r) """
    + f'{RESIZE} (c, "", "", i)',
}


@pytest.mark.parametrize("name", SIZES)
def test_rounding_changes_no_size(upload, name):
    text = f"(float[1,2,H,W] x) => (float[1,2,h,w] y) {{ c = Conv(x, k) {SIZES[name]} }}"
    weights = {"k": noise(2, 2, 1, 1), "ones": np.ones(2, "f4"), "factor": np.float32([0.8])}
    parent = upload(text, weights=weights)
    child = parent.edit(HALVE)
    assert TensorProto.FLOAT16 in weight_types(child)
    assert_same_outputs(child, parent, 1e-2, x=noise(1, 2, 40, 2055))


AFTER_A_LAYER = {
    "a weight that is an output": "y = Relu(h)",
    "a Cast of its own": "m = Cast <to = 1> (rows) y = Mul(h, m)",
    "ScatterND that adds": 'y = ScatterND <reduction = "add"> (h, rows, h)',
    "ScatterElements that multiplies": 'y = ScatterElements <reduction = "mul"> (h, rows, first)',
    "an operator defined in float32": "y = MeanVarianceNormalization <axes = [1]> (h)",
    "a sequence": "s = SequenceConstruct(h, x) zero = Constant <value_int = 0> () "
    "y = SequenceAt(s, zero)",
    "fused operators": "g = com.microsoft.Gelu(h) r = Relu(g) t, i = TopK(r, three) y = Neg(t)",
    "a Loop that reuses names": """turns = Constant <value_int = 2> () y = Loop(turns, "", h)
        <body = body (int64 i, bool go, float[3,3] x) => (bool again, float[3,3] next)
        { again = Identity(go) next = MatMul(x, w) }>""",
    "a Scan": """y = Scan <num_scan_inputs = 1, body = body (float[3] x) => (float[3] y)
        { y = MatMul(x, w) }> (h)""",
    "branches with the same names": """yes = Constant <value = bool {1}> () y = If(yes) <
        then_branch = a () => (float[3,3] t) <float[1] k = {2}> { t = Mul(h, k) },
        else_branch = b () => (float[3,3] t) <float[1] k = {3}> { t = Mul(h, k) }>""",
}


@pytest.mark.parametrize("name", AFTER_A_LAYER)
def test_a_model_converts_and_stays_close(upload, name):
    text = f"""(float[3,3] x) => (float[3,3] y, float[3,1] first) {{
        h = MatMul(x, w) {AFTER_A_LAYER[name]}
    }}"""
    weights = {"w": noise(3, 3), "first": noise(3, 1), "rows": ints(1, 1, 0)[:, None]}
    parent = upload(text, weights=weights | {"three": ints(3)}, domain="com.microsoft")
    child = parent.edit(HALVE)
    assert TensorProto.FLOAT16 in weight_types(child)
    assert_same_outputs(child, parent, 1e-2, x=noise(3, 3, seed=1))
    assert child.edit(HALVE) is child
