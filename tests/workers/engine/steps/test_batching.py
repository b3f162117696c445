import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.cases import W, X
from tests.support.edits import noise

DYNAMIC_BATCH = {"op": "dynamic_batch", "name": "n"}
SAMPLES = np.random.default_rng(7).standard_normal((5, 4, 3), np.float32)


def shapes(**targets):
    return {name: np.array(target, np.int64) for name, target in targets.items()}


@pytest.mark.parametrize(
    ("body", "targets"),
    [
        pytest.param(
            "rows = Reshape(x, a) p = MatMul(rows, w) y = Reshape(p, b)",
            shapes(a=[4, 3], b=[1, 4, 3]),
            id="batch merged with rows",
        ),
        pytest.param(
            "rows = Reshape(x, a) p = Softmax(rows) y = Reshape(p, b)",
            shapes(a=[2, -1], b=[1, -1, 3]),
            id="another entry is -1",
        ),
        pytest.param(
            """t = Transpose <perm = [1, 0, 2]> (x) rows = Reshape(t, a) p = MatMul(rows, w)
            back = Reshape(p, b) y = Transpose <perm = [1, 0, 2]> (back)""",
            shapes(a=[4, 3], b=[4, 1, 3]),
            id="steps before batch",
        ),
        pytest.param(
            """rest = Shape <start = 1> (x) target = Concat <axis = 0> (a, rest)
            p = MatMul(x, w) y = Reshape(p, target)""",
            shapes(a=[1]),
            id="target partly computed",
        ),
        pytest.param("p = Squeeze(x) y = Reshape(p, a)", shapes(a=[1, 4, 3]), id="bare Squeeze"),
        pytest.param(
            "p = Reshape <allowzero = 1> (x, a) q = Reshape(p, a) y = Softmax(q)",
            shapes(a=[1, -1, 3]),
            id="shared target and allowzero",
        ),
    ],
)
def test_a_repaired_model_gives_for_a_batch_what_its_parent_gives_one_by_one(upload, body, targets):
    text = f"(float[1,4,3] x) => (float[1,4,3] y) {{ {body} }}"
    parent = upload(text, {"x": SAMPLES[:1]}, weights=targets | {"w": W})
    child = parent.edit({"op": "infer_shapes"}, DYNAMIC_BATCH)
    singles = np.concatenate([parent.run(x=sample[None])[0] for sample in SAMPLES])
    assert_allclose(child.run(x=SAMPLES)[0], singles, atol=1e-5)
    assert child.interface == {"x": "float32[n, 4, 3]", "y": "float32[n, 4, 3]"}
    assert child.verdict == "passed"
    assert child.edit(DYNAMIC_BATCH) is child


STEPS_FIRST = "t = Transpose <perm = [1, 0, 2]> (x) "
FOR_ONE_BATCH_SIZE = {
    "an LSTM's states and lengths": STEPS_FIRST
    + "a, h = LSTM <hidden_size = 2> (t, w8, r8, b16, lengths, state, state) y = Squeeze(h, first)",
    "a GRU's state": STEPS_FIRST
    + 'all, h = GRU <hidden_size = 2> (t, w6, r6, "", "", state) y = Squeeze(h, first)',
    "a Resize's sizes": 'r = Resize(x, "", "", sizes) y = Flatten(r)',
    "a Slice's ends": "s = Slice(x, origin, sizes) y = Flatten(s)",
    "two tokens": "c = Concat <axis = 1> (token, x, other) y = Flatten(c)",
    "indices": "g = GatherElements <axis = 1> (x, places) y = Flatten(g)",
}


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("name", FOR_ONE_BATCH_SIZE)
def test_a_constant_that_was_made_for_one_batch_size_follows_the_batch(upload, name, size):
    weights = shapes(first=[0], origin=[0, 0, 0], sizes=[size, 2, 3], places=[[[3, 0, 1]]] * size)
    weights |= {f"w{rows}": noise(1, rows, 3) for rows in (6, 8)} | {"b16": noise(1, 16)}
    weights |= {f"r{rows}": noise(1, rows, 2) for rows in (6, 8)}
    weights |= {"lengths": np.int32([4] * size), "state": noise(1, 1, 2).repeat(size, 1)}
    weights |= {"token": noise(1, 1, 3).repeat(size, 0), "other": noise(1, 2, 3).repeat(size, 0)}
    text = f"(float[{size},4,3] x) => (float[{size},F] y) {{ {FOR_ONE_BATCH_SIZE[name]} }}"
    parent = upload(text, weights=weights)
    singles = [parent.run(x=sample[None].repeat(size, 0))[0][0] for sample in SAMPLES]
    assert_allclose(parent.edit(DYNAMIC_BATCH).run(x=SAMPLES)[0], singles, atol=1e-5)


FLATTEN = "k = Constant <value_ints = [1, 12]> () t = Reshape(x, k)"
NESTED = {
    "a function": f"""y = local.Flat(x) }}
        <domain: "local", opset_import: ["": 17]> Flat (x) => (t) {{ {FLATTEN}""",
    "a branch": f"""yes = Constant <value = bool {{1}}> () y = If(yes) <
        then_branch = a () => (float[1,12] t) {{ {FLATTEN} }},
        else_branch = b () => (float[1,12] e) {{ e = Flatten(x) }}>""",
    "a Loop": f"""twice = Constant <value_int = 2> () start = Flatten(x)
        y = Loop(twice, "", start) <body = body (int64 i, bool go, float[1,12] sum)
        => (bool again, float[1,12] next)
        {{ again = Identity(go) {FLATTEN} next = Add(sum, t) }}>""",
    "a Scan": """zeros = Constant <value = float[1,3] {0, 0, 0}> ()
        y = Scan <num_scan_inputs = 1, scan_input_axes = [1], body = body
        (float[1,3] sum, float[1,3] row) => (float[1,3] next) { next = Add(sum, row) }>
        (zeros, x)""",
}


@pytest.mark.parametrize("name", NESTED)
def test_a_batch_size_is_repaired_in_functions_and_subgraphs(upload, name):
    parent = upload(f"(float[1,4,3] x) => (float[1,F] y) {{ {NESTED[name]} }}", domain="local")
    singles = [parent.run(x=sample[None])[0][0] for sample in SAMPLES]
    assert_allclose(parent.edit(DYNAMIC_BATCH).run(x=SAMPLES)[0], singles, atol=1e-5)


def test_a_constant_is_repeated_in_an_opset_that_has_no_expand(upload):
    text = "(float[1,4,3] x) => (float[1,5,3] y) { y = Concat <axis = 1> (token, x) }"
    child = upload(text, weights={"token": noise(1, 1, 3)}, opset=7).edit(DYNAMIC_BATCH)
    assert_allclose(child.run(x=SAMPLES)[0][:, 0], noise(1, 1, 3)[0].repeat(5, 0))


@pytest.mark.parametrize("declared", ["int64[1]", "int64", "int64[1,1]"])
def test_an_output_that_is_declared_for_one_sample_gets_a_batch_axis(upload, declared):
    text = f"(float[?,3] x) => ({declared} y) {{ y = ArgMax <axis = 1, keepdims = 0> (x) }}"
    child = upload(text, {"x": X}).edit(DYNAMIC_BATCH)
    assert (child.interface["y"], child.verdict) == ("int64[n]", "passed")


def test_a_batch_that_was_fixed_above_one_can_then_be_any_size(upload):
    text = "(float[2,4,3] x) => (float[2,12] y) { r = Reshape(x, a) y = Reshape(r, b) }"
    child = upload(text, weights=shapes(a=[8, -1], b=[2, -1])).edit(DYNAMIC_BATCH)
    assert_allclose(child.run(x=SAMPLES)[0], SAMPLES.reshape(5, 12))


def test_samples_that_are_merely_laid_end_to_end_are_not_taken_for_a_batch(upload):
    text = "(float[1,4,3] x) => (float[1,12] y) { y = Reshape(x, a) }"
    child = upload(text, weights=shapes(a=[1, -1])).edit(DYNAMIC_BATCH)
    assert child.run(x=SAMPLES)[0].shape == (5, 12)


@pytest.mark.parametrize(
    "culprit",
    [
        "Softmax <axis = 0> (r)",
        "ReduceMean <axes = [0]> (r)",
        "CumSum(r, zero)",
        "Slice(r, start, one)",
        "Squeeze(r, start)",
        "RandomUniformLike(r)",
    ],
)
def test_a_node_that_mixes_samples_or_fails_on_a_batch_is_named(upload, culprit):
    text = f"""(float[1,3] x) => (float[1,3] y) {{
        r = Tanh(x) [culprit] m = {culprit} y = Add(m, x)
    }}"""
    parent = upload(text, {"x": X[:1]}, weights=shapes(zero=0, start=[0], one=[1]))
    assert "node `culprit`" in parent.refusal(DYNAMIC_BATCH)


def test_each_input_can_have_its_batch_on_another_axis_or_none(upload):
    text = """(float[1,3] x, float[3,1] state, float[1] gain) => (float[3,1] y) {
        t = Transpose(x) s = Add(t, state) y = Mul(s, gain)
    }"""
    child = upload(text).edit(DYNAMIC_BATCH | {"axes": {"state": 1, "gain": None}})
    assert list(child.interface.values()) == [
        "float32[n, 3]",
        "float32[3, n]",
        "float32[1]",
        "float32[3, n]",
    ]
