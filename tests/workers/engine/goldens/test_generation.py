import numpy as np
import pytest

from onnxgate.domain.errors import Problem
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.real_models import REAL_MODELS


def generated(tmp_path, model):
    driver = EngineDriver(tmp_path, parse(model) if isinstance(model, str) else model)
    driver.send(None)
    return [case.inputs for case in driver.cases()]


@pytest.mark.parametrize("name", ["iris", "magika", "ocr_classifier", "ocr_recognizer", "silero"])
@pytest.mark.slow
def test_generated_goldens_pass_a_real_model_and_say_that_they_were_generated(tmp_path, name):
    driver = EngineDriver(tmp_path, REAL_MODELS[name].path())
    assert driver.send(None).summary.generated_cases == 8
    assert len({next(iter(case.inputs.values())).shape for case in driver.cases()}) > 1
    regression = driver.gate()["regression"]
    assert (regression.outcome, "were generated" in regression.message) == ("pass", True)


@pytest.mark.slow
def test_minilm_gets_its_whole_vocabulary_two_token_types_and_a_padded_mask(tmp_path):
    feeds = generated(tmp_path, REAL_MODELS["minilm_quantized"].path())
    ids, types = (
        np.concatenate([f[n].ravel() for f in feeds]) for n in ("input_ids", "token_type_ids")
    )
    assert 30_000 < ids.max() < 30_522
    assert set(types) == {0, 1}
    masks = [feed["attention_mask"] for feed in feeds]
    assert all(mask[0].all() and (np.diff(mask) <= 0).all() for mask in masks)
    assert not all(mask.all() for mask in masks)


@pytest.mark.slow
def test_silero_gets_its_sample_rate_and_a_state_for_each_sample(tmp_path):
    for feed in generated(tmp_path, REAL_MODELS["silero"].path()):
        assert feed["sr"] == 16_000
        assert feed["state"].shape == (2, len(feed["input"]), 128)


@pytest.mark.slow
def test_piper_gets_true_lengths_and_positive_scales(tmp_path):
    feeds = generated(tmp_path, REAL_MODELS["piper"].path())
    assert len(feeds) == 3
    for feed in feeds:
        assert feed["input_lengths"].max() == feed["input"].shape[1]
        assert (feed["scales"] > 0).all()


def test_equal_symbols_get_equal_sizes_and_others_differ(tmp_path):
    feeds = generated(
        tmp_path,
        "(float[B,M,K] a, float[B,K,N] b, float[N] c) => (float[B,M,N] y) "
        "{ product = MatMul(a, b) y = Add(product, c) }",
    )
    assert len(feeds) == 8
    assert any(feed["a"].shape[1] != feed["a"].shape[2] for feed in feeds)
    assert len({feed["a"].shape for feed in feeds}) > 4


def test_a_dimension_that_is_named_as_a_sum_gets_that_sum_though_1_would_broadcast(tmp_path):
    model = parse(
        "(float[past] cache, float[length] new, float[total] mask) => (float[?] y) "
        "{ all = Concat<axis=0>(cache, new) y = Mul(all, mask) }"
    )
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + length"
    feeds = generated(tmp_path, model)
    assert {len(feed["mask"]) - len(feed["cache"]) - len(feed["new"]) for feed in feeds} == {0}


def test_generation_is_seeded(tmp_path):
    model = "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }"
    first, second = (generated(tmp_path, model) for _ in range(2))
    assert all(np.array_equal(a["x"], b["x"]) for a, b in zip(first, second, strict=True))
    assert min(feed["x"].min() for feed in first) < 0


@pytest.mark.parametrize(
    "model",
    [
        "(float[N,9] x) => (float[N,9] y) { y = Log(x) }",
        "(float[2,4] x) => (float[2,4] y) { y = Acosh(x) }",
        "(float[H,W] x) => (float[?,?] y) <int64[4] p = {1, 1, 1, 1}> "
        '{ y = Pad<mode="reflect">(x, p) }',
        "(int64[N,9] a, int64[N,9] b) => (int64[N,9] y) { y = Div(a, b) }",
        "(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = MatMul(a, b) }",
        "(float[N,3,H,W] x) => (float[?,?] y) <int64[2] s = {1, 150528}> { y = Reshape(x, s) }",
        "(float[N] x) => (float[?,160] y) <int64[2] s = {-1, 160}> { y = Reshape(x, s) }",
        """(float[B,total,1] m, float[B,old,2] p, float[B,new,2] x) => (float[B,?,3] y)
        { c = Concat<axis=1>(p, x) y = Concat<axis=2>(c, m) }""",
        "(float[] x) => (float[] y) { y = GlobalMaxPool(x) }",
        "(string[N,2] x) => (string[N,2] y) { y = Identity(x) }",
        "(seq(float[]) x) => (float[] y) { y = ConcatFromSequence<axis=0>(x) }",
    ],
)
def test_the_search_finds_inputs_for_a_model_with_constraints(tmp_path, model):
    assert generated(tmp_path, model)


def test_a_model_without_inputs_gets_one_case(tmp_path):
    assert generated(tmp_path, "() => (float y) { y = Constant<value_float=1.0>() }") == [{}]


def test_a_model_that_no_generated_input_fits_asks_for_real_inputs(tmp_path):
    model = "(float[N] x) => (float[N] y) { zero = Sub(x, x) y = Div(x, zero) }"
    with pytest.raises(Problem, match="upload real ones"):
        generated(tmp_path, model)
