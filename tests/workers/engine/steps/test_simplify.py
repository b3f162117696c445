"""`simplify` keeps the outputs for every input, not only for those like the goldens."""

import numpy as np
import pytest
from onnx import AttributeProto, helper

from tests.support.cases import X_TO_Y, X, parse
from tests.support.edits import assert_same_outputs, ints, noise

import onnxruntime  # isort: skip  (after the engine, which switches its telemetry off)

SIMPLIFY = {"op": "simplify"}
WEIGHTS = {"first": ints(0), "rest": ints(-1), "order": ints(0, 2, 1), "rows": ints(-1, 3)}
WEIGHTS |= {"origin": ints(0, 0), "tiny": np.float32(1e-12), "two": np.int64(2)}
FLATTEN = "s = Shape(c) n = Gather(s, first) t = Concat <axis = 0> (n, rest) f = Reshape(c, t)"
TURN = "s = Shape(c) t = Gather(s, order) y = Reshape(c, t)"
GRAPHS = {
    "a stale record": f"(float[N,3,4] x) => (float[N,12] y) <float[1,3,4] c, float[1,12] f> "
    f"{{ COPY {FLATTEN} y = Softmax(f) }}",
    "a stale output": f"(float[N,3,4] x) => (float[1,12] f) {{ COPY {FLATTEN} }}",
    "a stale record in a Loop": f"""(float[N,3,4] x) => (float[N,3,4] y) {{
        y = Loop(two, "", x) <body = body (int64 i, bool go, float[N,3,4] a)
            => (bool again, float[N,3,4] b) <float[1,12] f> {{
            again = Identity(go) c = Identity(a) {FLATTEN} b = Reshape(f, s)
        }}>
    }}""",
    "a negative size": f"(float[-1,3,4] x) => (float[-1,12] f) {{ COPY {FLATTEN} }}",
    "one name for two sizes": f"(float[N,D,D] x) => (float[N,D,D] y) {{ COPY {TURN} }}",
    "a Squeeze without axes": """(float[N,3,4] x) => (float[N,3] y) {
        COPY m = ReduceMax <axes = [2]> (c) q = Squeeze(m) r = Reshape(q, rows) y = Relu(r)
    }""",
    "a part of a shape": """(float[N,3,4] x) => (int64[2] y, int64[1] z) {
        COPY y = Shape <start = 1> (c) z = Shape <end = -2> (c)
    }""",
    "an output of another rank": """(float[N,3,4] x) => (float[N,1,4] y) {
        COPY y = ReduceL2 <axes = [1], keepdims = 0> (c)
    }""",
    "an input that is an output": """(float[N,3,4] x) => (float[N,3,4] x, float[N,3,4] y) {
        COPY y = Neg(c)
    }""",
    "branches that fold away": """(float[N,3,4] x) => (float[N,3,4] y, int64[1] z) {
        COPY s = Shape <end = 1> (c) many = Greater(s, first) y, z = If(many) <
            then_branch = a () => (float[N,3,4] t, int64[1] u) { t = Identity(c) u = Neg(rest) },
            else_branch = b () => (float[N,3,4] t, int64[1] u) { t = Neg(c) u = Identity(s) }>
    }""",
    "an epsilon": """(float[N,3,4] x) => (float[N,3,4] y) {
        COPY r = Relu(c) e = Add(r, tiny) y = Div(r, e)
    }""",
    "a 0 that copies a size": """(float[N,3,4] x) => (float[A,B] y) {
        COPY r = Reshape(c, rows) y = Reshape(r, origin)
    }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_outputs_stay_at_other_sizes(upload, name):
    parent = upload(GRAPHS[name].replace("COPY", "c = Identity(x)"), weights=WEIGHTS)
    child = parent.edit(SIMPLIFY)
    assert child is not parent
    for batch in (1, 3):
        assert_same_outputs(child, parent, x=noise(batch, 3, 4))
    assert child.edit(SIMPLIFY) is child


#: Each with an opset at which onnx's inference or reference code differs from onnxruntime.
MISREAD = {
    "a Softmax over two axes": (11, "y = Softmax(block)"),
    "a BatchNormalization": (11, "y = BatchNormalization <momentum = 0.9> (block, p, p, p, p)"),
    "a size scaled by 0.7": (17, 'r = Resize(c, "", scales) s = Shape(r) y = ConstantOfShape(s)'),
    "a window in the padding": (
        17,
        """m = MaxPool <kernel_shape = [2], strides = [2], pads = [0, 1], ceil_mode = 1> (c)
        s = Shape(m) y = ConstantOfShape(s)""",
    ),
    "a stack": (11, "q = SequenceConstruct(c, x) s = ConcatFromSequence <axis = 0, new_axis = 1> "
                "(q) y = ReduceMax <axes = [0], keepdims = 0> (s)"),
    "a split": (13, "q = SplitToSequence <axis = 2> (c, two) y = SequenceAt(q, two)"),
    "a negative sum of sizes": (
        17,
        "s = Shape <end = 1> (c) d = Add(s, less) a = Abs(d) f = Cast <to = 1> (a) y = Mul(c, f)",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MISREAD)
def test_the_runtime_decides_what_a_node_gives(upload, name):
    opset, body = MISREAD[name]
    weights = {"block": noise(1, 2, 3), "p": np.float32([1, 2]), "scales": np.float32([1, 1, 0.7])}
    weights |= {"two": np.int64(2), "less": ints(-3)}
    text = f"(float[N,2,10] x) => (float[A,B,C] y) {{ c = Identity(x) {body} }}"
    text = text.replace("N,", "1,") if "ConstantOfShape" in body else text
    parent = upload(text, weights=weights, opset=opset)
    child, feed = parent.edit(SIMPLIFY), {"x": noise(1, 2, 10)}
    assert "Identity" not in child.operators
    actual, expected = (run_unoptimized(each.path, feed) for each in (child, parent))
    np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)


def run_unoptimized(path, feed):
    """onnxruntime's own optimizer makes some of the same mistakes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feed)[0]


def test_a_shape_is_folded_after_a_resize_by_two_and_in_an_old_opset(upload):
    text = "(float[1,2,10] x) => (int64[3] y) { r = Resize(x, scales) y = Shape(r) }"
    child = upload(text, weights={"scales": np.float32([1, 1, 2])}, opset=10).edit(SIMPLIFY)
    assert "Resize" not in child.operators
    assert child.run(x=noise(1, 2, 10))[0].tolist() == [1, 2, 20]


def test_zero_padding_is_not_merged_into_a_max_pool(upload):
    text = """(float[1,2,6,6] x) => (float[1,2,3,3] y) {
        c = Identity(x) p = Pad(c, pads) y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (p)
    }"""
    child = upload(text, weights={"pads": ints(0, 0, 1, 1, 0, 0, 1, 1)}).edit(SIMPLIFY)
    assert child.operators == ["Pad", "MaxPool"]


def test_only_arithmetic_that_does_nothing_is_removed(upload):
    text = X_TO_Y + "{ a = Mul(one, x) b = Sub(a, zero) c = Div(one, b) y = Sub(zero, c) }"
    parent = upload(text, weights={"one": np.float32(1), "zero": np.float32(0)})
    assert parent.edit(SIMPLIFY).operators == ["Div", "Sub"]


def test_an_empty_list_of_axes_is_kept(upload):
    model = parse(
        "(float[2,3] x) => (float y) { c = Identity(x) y = ReduceMin <keepdims = 0> (c) }"
    )
    axes = helper.make_attribute("axes", [], attr_type=AttributeProto.INTS)
    model.graph.node[1].attribute.append(axes)
    assert upload(model).edit(SIMPLIFY).run(x=X) == [X.min()]


def test_constant_text_survives(upload):
    text = """(int64[N] x) => (string[N] y) <string[1] a = {"cat"}, string[1] b = {"dog"}> {
        c = Identity(x) names = Concat <axis = 0> (a, b) y = Gather(names, c)
    }"""
    assert upload(text).edit(SIMPLIFY).run(x=ints(1, 0))[0].tolist() == ["dog", "cat"]


def test_random_numbers_are_neither_folded_nor_merged(upload):
    text = X_TO_Y + "{ c = Identity(x) a = Bernoulli(half) b = Bernoulli(half) y = Sum(a, b, c) }"
    child = upload(text, weights={"half": np.full(3, 0.5, np.float32)}).edit(SIMPLIFY)
    assert child.operators == ["Bernoulli", "Bernoulli", "Sum"]


def test_a_batch_normalization_is_merged_into_its_conv(upload):
    text = """(float[1,2,3,3] x) => (float[1,2,3,3] y) {
        c = Conv(x, k) y = BatchNormalization(c, scale, bias, mean, variance)
    }"""
    names = ["scale", "bias", "mean", "variance"]
    weights = {name: abs(noise(2, seed=seed)) for seed, name in enumerate(names)}
    parent = upload(text, weights=weights | {"k": noise(2, 2, 1, 1)})
    child = parent.edit(SIMPLIFY)
    assert child.operators == ["Conv"]
    assert_same_outputs(child, parent, x=noise(1, 2, 3, 3))


def test_a_very_old_opset_is_simplified_and_other_steps_name_it(upload):
    parent = upload(X_TO_Y + "{ c = Identity(x) y = Softmax(c) }", opset=5)
    assert_same_outputs(parent.edit(SIMPLIFY), parent, x=X)
    for op in ("to_float16", "quantize_dynamic"):
        assert "has opset 5. Apply `convert_opset` first" in parent.refusal({"op": op})
