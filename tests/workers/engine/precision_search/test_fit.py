"""`fit` keeps the nodes in which a fault was planted, and no others."""

import json

import numpy as np
import onnx.reference
import pytest

from onnxgate.domain.errors import StepRefused
from onnxgate_workers import local
from tests.support.cases import parse
from tests.support.layers import LAYERS, SIGNATURE, WEIGHTS, X, layers
from tests.support.models import run

COSINE = {"tolerances": {"*": {"min_cosine": 0.999}}}
QUANTIZE = {"op": "quantize_dynamic", "fit": True}
FLOAT16 = {"op": "to_float16", "fit": True}
NORMALIZATION = """<float two = {2.0}, float epsilon = {1e-5}> {
    [dense] a = MatMul(x, w0)  [square] s = Pow(a, two)  [mean] m = ReduceMean<axes=[1]>(s)
    [shift] e = Add(m, epsilon)  [root] r = Sqrt(e)  [divide] n = Div(a, r)
    [head] y = MatMul(n, w1)
}"""


def min_cosine(actual, expected):
    sizes = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return ((actual * expected).sum(-1) / sizes).min()


@pytest.fixture
def edit(samples):
    def edit(model, *steps, policy=COSINE, **options):
        options = {"goldens": samples.npz(x=X)} | options
        output = samples.folder / "out.onnx"
        return local.edit(samples.save(model), steps, output, policy=policy, **options)

    return edit


def test_quantizing_chooses_the_options_and_the_one_node_that_make_it_pass(edit, samples):
    assert edit(layers(), {"op": "quantize_dynamic"}).verdict == "failed"
    stages = []
    result = edit(layers(), QUANTIZE, {"op": "rename", "names": {"y": "z"}}, progress=stages.append)

    [chosen, _] = result.steps
    assert (result.verdict, chosen["keep_nodes"], chosen["per_channel"]) == (
        "passed",
        ["third"],
        True,
    )
    assert "fit" not in chosen
    expected = run(samples.save(layers()), {"x": X})["y"]
    assert min_cosine(run(result.files[0], {"x": X})["z"], expected) >= 0.999
    assert "Fitting, trial 1: trying 0 of 4 nodes in float32" in stages
    assert "kept 1 of 4 nodes in float32: `third`" in result.notes[0]
    assert any("The size went from" in note and " ms to " in note for note in result.notes)


@pytest.mark.slow
def test_static_quantization_keeps_the_node_whose_input_has_an_outlier(edit):
    result = edit(layers(), {"op": "quantize_static", "fit": True})
    assert (result.verdict, result.steps[0]["keep_nodes"]) == ("passed", ["third"])


@pytest.mark.slow
def test_an_option_that_the_recipe_sets_is_not_changed(edit):
    [chosen] = edit(layers(), QUANTIZE | {"per_channel": False, "keep_nodes": ["y"]}).steps
    assert (chosen["per_channel"], chosen["keep_nodes"]) == (False, ["y", "second", "third"])


@pytest.mark.slow
def test_a_normalization_that_overflows_keeps_only_its_nodes_even_where_a_cpu_hides_it(edit):
    weights = {"w0": WEIGHTS["w0"] * 400, "w1": WEIGHTS["w1"]}
    result = edit(parse(SIGNATURE + NORMALIZATION, weights=weights), FLOAT16)

    assert result.verdict == "passed"
    assert result.steps == [{"op": "to_float16", "keep_nodes": ["square", "mean", "shift", "root"]}]
    # Unlike onnxruntime on a CPU, the reference implementation really computes in float16.
    [strict] = onnx.reference.ReferenceEvaluator(str(result.files[0])).run(None, {"x": X})
    product = X @ weights["w0"]
    expected = product / np.sqrt((product**2).mean(1, keepdims=True)) @ weights["w1"]
    assert min_cosine(strict, expected) >= 0.999


SQUARES = "[square] s = Mul(a, a) [mean] m = ReduceMean <axes = [-1]> (s) [root] r = Sqrt(m)"
DIVIDED = f"{{ {SQUARES} [divide] n = Div(a, r) }}"
NESTED_NORMALIZATIONS = {
    "after a fused operator": f"a = com.microsoft.Gelu(h) {SQUARES} y = Div(a, r) }}",
    "in a branch": f"""a = Neg(h) yes = Constant <value = bool {{1}}> () y = If(yes) <
        then_branch = taken () => (float[N,32] n) {DIVIDED},
        else_branch = other () => (float[N,32] s) {{ s = Neg(a) }}> }}""",
    "in a Loop": f"""twice = Constant <value_int = 2> () y = Loop(twice, "", h) <body = body
        (int64 i, bool go, float[N,32] a) => (bool go, float[N,32] n) {DIVIDED}> }}""",
    "in a Scan": f"""y = Scan <num_scan_inputs = 1, scan_output_axes = [0],
        body = body (float[32] a) => (float[32] n) {DIVIDED}> (h) }}""",
    "in a function": f"""[norm] y = local.Norm(h) }}
        <domain: "local", opset_import: ["": 17]> Norm (a) => (n) {DIVIDED}""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NESTED_NORMALIZATIONS)
def test_an_overflow_is_found_wherever_it_is(edit, name):
    text = f"{SIGNATURE} {{ h = MatMul(x, w0) {NESTED_NORMALIZATIONS[name]}"
    model = parse(text, weights={"w0": WEIGHTS["w0"] * 400}, domain="local")
    model.opset_import.add(domain="com.microsoft", version=1)
    result = edit(model, FLOAT16)
    kept = ["norm"] if model.functions else ["square", "mean", "root"]
    assert (result.verdict, result.steps[0]["keep_nodes"]) == ("passed", kept)


@pytest.mark.slow
def test_an_attention_mask_is_no_overflow(edit):
    body = """<float lowest = {-3e38}, float zero = {0.0}> {
        a = MatMul(x, w0)  hidden = Less(x, zero)  mask = Where(hidden, lowest, zero)
        scores = Add(a, mask)  y = Softmax(scores)
    }"""
    result = edit(parse(SIGNATURE + body, weights={"w0": WEIGHTS["w0"]}), FLOAT16)
    assert (result.verdict, result.steps) == ("passed", [{"op": "to_float16"}])


@pytest.mark.slow
def test_a_constant_that_float16_rounds_too_far_is_found_by_the_search(edit):
    body = """<float frequency = {1000.2}> {
        [turn] t = Mul(x, frequency)  [wave] s = Sin(t)  a = MatMul(s, w0)
        h = Tanh(a)  y = MatMul(h, w1)
    }"""
    model = parse(SIGNATURE + body, weights={name: WEIGHTS[name] for name in ("w0", "w1")})
    assert edit(model, {"op": "to_float16"}).verdict == "failed"
    result = edit(model, FLOAT16)
    assert result.verdict == "passed"
    assert result.steps[0]["keep_nodes"] in (["turn"], ["turn", "wave"])  # a CPU may skip a Cast


@pytest.mark.slow
def test_a_layer_inside_a_subgraph_can_be_kept(edit):
    branch = "() => (float[N,32] y)" + LAYERS
    body = """<bool always = {1}> { z = If(always) <then_branch = taken %s,
        else_branch = other () => (float[N,32] e) { e = Neg(x) }> }"""
    model = parse(SIGNATURE.replace("y)", "z)") + body % branch)
    model.graph.initializer.extend(layers().graph.initializer)
    result = edit(model, QUANTIZE)
    assert (result.verdict, result.steps[0]["keep_nodes"]) == ("passed", ["third"])
    assert edit(model, FLOAT16).verdict == "passed"


def test_a_model_with_nothing_to_convert_stays_as_it_is(edit):
    assert not edit(parse(SIGNATURE + "{ y = Relu(x) }"), QUANTIZE).changed


@pytest.mark.slow
def test_if_nothing_passes_it_says_how_near_it_came(edit, samples):
    nearest = r"nearest kept 3 of 4 nodes in float32, at \d+% of the size.*cosine similarity"
    with pytest.raises(StepRefused, match=nearest):
        edit(layers(), QUANTIZE, policy={"tolerances": {"y": {"min_cosine": 0.9999999}}})
    assert not (samples.folder / "out.onnx").exists()


def test_it_stops_at_its_time_limit(edit):
    with pytest.raises(StepRefused, match=r"within its limit of 1e-06 s.*kept 0 of 4.*fit_seconds"):
        edit(layers(), QUANTIZE | {"fit_seconds": 1e-6})


def test_it_needs_goldens_that_the_model_passes(edit, samples):
    with pytest.raises(StepRefused, match="Give the model goldens"):
        edit(layers(), QUANTIZE, goldens=None)
    with pytest.raises(StepRefused, match=r"the model fails without this step\. Output `y`"):
        edit(layers(), QUANTIZE, goldens=samples.npz(x=X, y=X))


@pytest.mark.slow
def test_a_case_outside_the_searched_sample_still_decides(edit, samples):
    """Only in one case of 128 is an unused input huge, which `first` cannot quantize."""
    weights = {name: weight.copy() for name, weight in WEIGHTS.items()}
    weights["w0"][0] = 0
    rows = np.random.default_rng(1).normal(size=(128, 1, 32))
    searched = np.random.default_rng(0).permutation(128) < 32
    rows[np.flatnonzero(~searched)[0], 0, 0] = 5000
    goldens = samples.folder / "cases.json"
    goldens.write_text(json.dumps({"cases": [{"inputs": {"x": row.tolist()}} for row in rows]}))

    policy = {"tolerances": {"y": {"min_cosine": 0.99}}}
    model = parse(SIGNATURE + LAYERS, weights=weights)
    result = edit(model, QUANTIZE, goldens=goldens, policy=policy)
    assert (result.verdict, result.steps[0]["keep_nodes"]) == ("passed", ["first"])
    assert "on 32 of 128 golden cases, and proved its choice on all." in " ".join(result.notes)
