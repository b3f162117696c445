import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors
from tests.support.cases import parse
from tests.support.edits import assert_same_outputs, ints, noise

QUANTIZE = {"op": "quantize_dynamic", "reduce_range": True}
HEAD = "(float[N,32] x, int64[N] ids, bool flag) => (float[N,32] y) "
FEED = {"x": noise(2, 32), "ids": ints(3, 20), "flag": np.array(True)}
WEIGHTS = {"w": noise(32, 32), "b": noise(32), "flat": noise(1024), "square": ints(32, 32)}
WEIGHTS |= {"turns": np.array(2), "image": ints(-1, 32, 1, 1), "kernel": ints(32, 32, 1, 1)}
WEIGHTS |= {"row": noise(1, 32), "one": np.float32(1), "first": ints(0)}
DENSE = '<domain: "local", opset_import: ["": 17]> Dense (a, m) => (c) { c = MatMul(a, m) }'


def branches(then, otherwise):
    return f"""y = If(flag) <then_branch = one () => (float[N,32] t) {{ {then} }},
                             else_branch = two () => (float[N,32] t) {{ {otherwise} }}>"""


GRAPHS = {
    "shared through an Identity": "v = Identity(w) h = MatMul(x, w) y = MatMul(h, v)",
    "tied through a Transpose": "h = Gather(w, ids) v = Transpose(w) y = MatMul(h, v)",
    "tied to a Gemm": "h = Gather(w, ids) y = Gemm <transB = 1> (h, w, b)",
    "tied, the MatMul first": "h = MatMul(x, w) e = Gather(w, ids) y = Add(h, e)",
    "a Gemm with factors": """t = Transpose(x) h = Gemm <alpha = 0.5, beta = 3.0, transA = 1>
        (t, w, b) y = Gemm(h, w, "")""",
    "reshaped": "v = Reshape(flat, square) y = MatMul(x, v)",
    "a Conv": "i = Reshape(x, image) k = Reshape(w, kernel) c = Conv(i, k, b) y = Flatten(c)",
    "after fused operators": """h = MatMul(x, w) g = com.microsoft.BiasGelu(h, b) r = Relu(g)
        n = com.microsoft.SkipLayerNormalization(r, x, b) y = MatMul(n, w)""",
    "an outer weight in branches": branches("t = MatMul(x, w)", "v = Identity(w) t = Gemm(x, v)"),
    "an embedding that a branch reads": "e = Gather(w, ids) "
    + branches("t = Add(x, e)", "t = MatMul(e, w)"),
    "an embedding in a branch": branches("t = Gather(w, ids)", "e = Gather(w, ids) t = Neg(e)"),
    "in a Loop": """y = Loop(turns, flag, x) <body = body (int64 i, bool go, float[N,32] x)
        => (bool again, float[N,32] next) { again = Identity(go) next = MatMul(x, w) }>""",
    "behind a CastLike": "v = CastLike(w, x) y = MatMul(x, v)",
    "normalized": "n = ReduceL2 <axes = [0]> (w) v = Div(w, n) y = MatMul(x, v)",
    "with its shape read": "s = Shape <end = 1> (w) c = Cast <to = 1> (s) h = MatMul(x, w) "
    "y = Div(h, c)",
    "a Conv in a branch": "i = Reshape(x, image) k = Reshape(w, kernel) "
    + branches("c = Conv(i, k, b) t = Flatten(c)", 'c = Conv(i, k, "") t = Flatten(c)'),
    "next to the quantizer's names": """x_scale = Relu(x) w_zero_point = Neg(x) h = MatMul(x, w)
        y = Sum(h, x_scale, w_zero_point)""",
    "in a function": "h = local.Dense(x, w) y = local.Dense(h, w)",
}


def build(body):
    model = parse(f"{HEAD} {{ {body} }} {DENSE}", domain="local")
    model.opset_import.add(domain="com.microsoft", version=1)
    read = {name for node in all_nodes(model) for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in WEIGHTS.items() if name in read
    )
    return model


def large_weights(version):
    tensors = (tensor for _, tensor in all_tensors(version.proto))
    return [tensor.data_type for tensor in tensors if np.prod(tensor.dims) >= 1024]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_weight_leaves_no_float32_copy_however_it_reaches_its_layer(upload, name):
    parent = upload(build(GRAPHS[name]))
    operators = ["MatMul", "Gather", "Conv"]
    child = parent.edit({**QUANTIZE, "operators": operators, "per_channel": True})
    assert TensorProto.FLOAT not in large_weights(child)
    assert_same_outputs(child, parent, 0.1, **FEED)
    assert_same_outputs(child, parent, 0.1, **FEED | {"flag": np.array(False)})


@pytest.mark.parametrize("op", ["quantize_dynamic", "quantize_static"])
def test_layers_that_share_a_weight_under_several_names_share_its_quantized_copy(upload, op):
    body = "u = Identity(w) v = Identity(u) g = MatMul(x, w) h = Gemm(x, u) i = MatMul(x, v)"
    parent = upload(build(f"{body} y = Sum(g, h, i)"), FEED)
    child = parent.edit(QUANTIZE | {"op": op})
    assert large_weights(child) == [TensorProto.INT8]
    assert_same_outputs(child, parent, 0.1, **FEED)


@pytest.mark.parametrize("second", ["MatMul(h, w)", "Gemm <transB = 1> (x, w)"])
def test_a_layer_that_was_kept_can_be_quantized_later(upload, second):
    parent = upload(build(f"h = MatMul(x, w) k = {second} y = Add(h, k)"))
    child = parent.edit(QUANTIZE | {"keep_nodes": ["k"]}, QUANTIZE)
    assert TensorProto.FLOAT not in large_weights(child)
    assert_same_outputs(child, parent, 0.1, **FEED)


def test_a_transposed_weight_with_a_recorded_shape_is_quantized(upload):
    text = "(float[N,32] x) => (float[N,64] y) <float[64,32] w> { y = Gemm <transB = 1> (x, w) }"
    parent = upload(text, weights={"w": noise(64, 32)})
    child = parent.edit(QUANTIZE)
    assert large_weights(child) == [TensorProto.INT8]
    assert_same_outputs(child, parent, 0.1, x=FEED["x"])


def test_a_conv_whose_weight_and_bias_are_constant_nodes_is_quantized(upload):
    model = parse("(float[1,32,3] x) => (float[1,32,3] y) { y = Conv(x, k, b) }")
    for name, array in {"k": noise(32, 32, 1), "b": noise(32)}.items():
        value = numpy_helper.from_array(array)
        model.graph.node.insert(0, helper.make_node("Constant", [], [name], value=value))
    parent = upload(model)
    child = parent.edit(QUANTIZE | {"operators": ["Conv"], "weight_type": "uint8"})
    assert large_weights(child) == [TensorProto.UINT8]
    assert_same_outputs(child, parent, 0.1, x=noise(1, 32, 3))


def test_an_attention_without_a_bias_is_quantized(upload):
    text = "(float[1,T,32] x) => (float[1,T,32] y) "
    text += "{ y = com.microsoft.Attention <num_heads = 2> (x, w) }"
    parent = upload(text, weights={"w": noise(32, 96, scale=0.1)}, domain="com.microsoft")
    child = parent.edit(QUANTIZE)
    assert large_weights(child) == [TensorProto.INT8]
    assert_same_outputs(child, parent, 0.1, x=noise(1, 3, 32))


def test_a_weight_that_stays_float32_is_named_with_the_cause(upload):
    text = """(float[N,32] x) => (float[2,N,32] y) {
        h = MatMul(x, w) e = Einsum <equation = "ij,kj->ik"> (h, w) y = MatMul(e, stack)
    }"""
    parent = upload(text, weights={"w": noise(32, 32), "stack": noise(2, 32, 32)})
    child = parent.edit(QUANTIZE | {"per_channel": True})
    assert "Left `w` in float32, for `Einsum` nodes" in child.notes
    assert "Left `stack` in float32: `per_channel` needs two axes." in child.notes
    assert_same_outputs(child, parent, 0.1, x=FEED["x"])


STATIC_GRAPHS = {
    "read in both directions": "h = Gemm(x, w, b) y = Gemm <transB = 1> (h, w)",
    "a bias that is broadcast": "h = Gemm(x, w, row) y = Gemm(h, w, one)",
    "with a third axis": "v = Unsqueeze(w, first) h = MatMul(x, v) y = Squeeze(h, first)",
    "next to the quantizer's names": GRAPHS["next to the quantizer's names"],
}


@pytest.mark.parametrize("name", STATIC_GRAPHS)
def test_static_quantization_per_channel_stays_close(upload, name):
    parent = upload(build(STATIC_GRAPHS[name]), FEED)
    child = parent.edit(QUANTIZE | {"op": "quantize_static"})
    assert TensorProto.FLOAT not in large_weights(child)
    assert_same_outputs(child, parent, 0.05, **FEED)


def test_constant_nodes_in_branches_are_quantized_though_they_share_a_name(upload):
    body = "v = Constant <value = float[1] {0}> () t = MatMul(x, v)"
    model = build(branches(body, body))
    for seed, branch in enumerate(model.graph.node[0].attribute):
        branch.g.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(noise(32, 32, seed=seed)))
    parent = upload(model)
    child = parent.edit(QUANTIZE)
    assert large_weights(child) == [TensorProto.INT8] * 2
    for flag in (True, False):
        assert_same_outputs(child, parent, 0.1, **FEED | {"flag": np.array(flag)})


@pytest.mark.parametrize("layer", ["MatMul", "Gemm", "local.Dense"])
def test_a_kept_node_keeps_the_exact_weight_that_it_shares(upload, layer):
    model = build(f"h = MatMul(x, w) kept_1 = {layer}(x, w) y = Identity(kept_1)")
    model.graph.output.add().CopyFrom(model.graph.output[0])
    model.graph.output[1].name = "h"
    child = upload(model).edit({**QUANTIZE, "keep_nodes": ["kept_*"]})
    kept, quantized = (abs(result - FEED["x"] @ WEIGHTS["w"]).max() for result in child.run(**FEED))
    assert kept < 1e-5 < quantized


def test_a_model_whose_layers_are_all_kept_stays_as_it_is(upload):
    parent = upload(build("[dense] y = MatMul(x, w)"))
    assert parent.edit({**QUANTIZE, "keep_nodes": ["dense"]}) is parent
