import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors
from tests.support.cases import parse
from tests.support.edits import assert_same_outputs, ints, noise

QUANTIZE = {"op": "quantize_dynamic", "reduce_range": True}
HEAD = "(float[N,32] x, int64[N] ids, bool flag) => (float[N,32] y) "
FEED = {"x": noise(2, 32), "ids": ints(3, 20), "flag": np.array(True)}
WEIGHTS = {"w": noise(32, 32), "b": noise(32), "flat": noise(1024), "square": ints(32, 32)}
WEIGHTS |= {"turns": np.array(2), "image": ints(-1, 32, 1, 1), "kernel": ints(32, 32, 1, 1)}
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
