import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver

NAN, INF = math.nan, math.inf
EVERY_RULE = [
    {},
    {"rtol": 1e9, "atol": 1e9},
    {"min_cosine": -1},
    {"min_top1_agreement": 0},
    {"min_topk_agreement": 0, "top_k": 2},
    {"min_metrics": {"f1": 0}},
]


def faults(actual, expected, **tolerance):
    comparison = OutputComparison(Tolerance(**tolerance))
    comparison.add("case", actual, expected)
    return " ".join(distance_faults("y", comparison))


def figures(check):
    return check.details["outputs"]["y"]


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("width", [1, 2, 3, 40])
def test_an_equal_case_counts_as_much_as_one_that_agrees_but_for_a_value(width, dtype):
    expected = np.tile(np.arange(width, dtype=dtype) * 3, (4, 1))
    nearly = expected.copy()
    nearly[0, 0] += 1
    equal, close = (OutputComparison(Tolerance(top_k=2)) for _ in range(2))
    equal.add("case", expected.copy(), expected)
    close.add("case", nearly, expected)

    assert (equal.values, equal.outside, equal.max_abs_error) == (4 * width, 0, 0)
    assert equal.unmeasurable == close.unmeasurable
    assert (equal.top1.count, equal.topk.count) == (close.top1.count, close.topk.count)
    assert {equal.min_cosine, equal.top1.value, equal.topk.value} <= {1, None}


def test_the_default_is_atol_plus_rtol_times_the_expected_value(judge):
    assert judge([100.09, 9e-6], [100, 0]).outcome == "pass"
    assert judge([100, 1.1e-5], [100, 0]).outcome == "fail"
    check = judge([[1, 2], [100.5, 4]], [[1, 2], [100, 4]])
    assert check.message.startswith(
        "Output `y` differs in case `case_0`: 1 of 4 values are outside rtol 0.001, atol 1e-05; "
        "the worst is 100.5 against 100 at [1, 0], and the largest error is 0.5. If the change"
    )


def test_rtol_scales_with_the_expected_value_and_not_the_actual_one(judge):
    assert judge([1], [2], rtol=0.5, atol=0).outcome == "pass"
    assert judge([2], [1], rtol=0.5, atol=0).outcome == "fail"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data(), st.sampled_from([0, 1e-3, 0.5]), st.sampled_from([0, 1e-5, 2]))
def test_bounds_agree_with_numpy(data, rtol, atol):
    expected = data.draw(arrays(np.float32, 4))
    with np.errstate(all="ignore"):
        nearby = expected * data.draw(st.sampled_from(floats([1, 1.0005, 1.002, 1.4, -1])))
    actual = data.draw(st.just(nearby) | arrays(np.float32, 4))
    close = np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
    assert (not faults(actual, expected, rtol=rtol, atol=atol)) == close


def test_one_bit_is_visible_in_the_message():
    above_one = np.nextafter(floats([1]), 2)
    assert "1.0000001 against 1 " in faults(above_one, floats([1]), rtol=0, atol=0)


@pytest.mark.parametrize("rule", EVERY_RULE, ids=str)
@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        (floats([[1, 1, 1]]), floats([1, 1, 1]), "shape is [1, 3], not [3]"),
        (floats([1, 1, 1]), floats([1]), "shape is [3], not [1]"),
        (floats([1]), floats(1), "shape is [1], not []"),
        (np.zeros((0, 2)), np.zeros((0, 3)), "shape is [0, 2], not [0, 3]"),
        (floats([1, 2]), np.array([1.0, 2.0]), "dtype is float32, not float64"),
        (floats([NAN, 1, 2]), floats([0, 1, 2]), "NaN against 0 at [0]"),
        (floats([0, 1, 2]), floats([0, NAN, 2]), "1 against NaN at [1]"),
        (floats([NAN, 1, 2]), floats([1, NAN, 2]), "2 of 3 values are NaN or inf"),
        (floats([INF, 1, 2]), floats([-INF, 1, 2]), "inf against -inf"),
        (floats(INF), floats(NAN), "inf against NaN"),
        ([floats([1])], [floats([1])] * 2, "1 elements, not 2"),
        ([], [floats([1])], "0 elements, not 1"),
        ([{"a": floats(1)}], [{"b": floats(1)}], "keys at [0] are ['a'], not ['b']"),
        (None, floats([1]), "an empty optional, not a tensor"),
        ([floats([1])], floats([[1]]), "a sequence, not a tensor"),
    ],
)
def test_no_rule_allows_another_structure_or_a_misplaced_nan(actual, expected, words, rule):
    assert words in faults(actual, expected, **rule)


@pytest.mark.parametrize("rule", [*EVERY_RULE, {"min_cosine": 1, "min_topk_agreement": 1}], ids=str)
def test_every_kind_of_value_equals_itself(rule):
    maps = [{1: floats(0.5)}, {2: floats(0.5), 3: floats(1)}]
    tensors = [
        floats([NAN, INF, -INF]),
        floats(7),
        np.zeros((0, 3)),
        np.zeros((2, 2)),
        np.array([1j]),
    ]
    for value in (*tensors, np.array(["a"], object), np.array([True]), None, [], {}, [{}], maps):
        assert faults(value, value, **rule) == ""


@pytest.mark.parametrize("rule", [{}, {"rtol": 1, "atol": 9}, {"min_cosine": 0}], ids=str)
@pytest.mark.parametrize(
    ("actual", "expected", "words", "error"),
    [
        (np.array([0, 2**62 + 1]), [0, 2**62], f"{2**62 + 1} against {2**62} at [1]", 1),
        (np.array([2**63 - 1]), [-(2**63)], "not equal", 2.0**64),
        (np.array([2**64 - 1], np.uint64), [2**64 - 3], "not equal", 2),
        (np.array([0], np.uint8), [255], "0 against 255", 255),
        (np.array(True), False, "True against False", 1),
        (np.array(["cat", "dog"], object), ["cat", "Dog"], "'dog' against 'Dog' at [1]", 1),
    ],
)
def test_integers_and_text_must_be_equal(judge, actual, expected, words, error, rule):
    check = judge(actual, expected, **rule)
    assert (check.outcome, figures(check)["max_abs_error"]) == ("fail", error)
    assert words in check.message


def test_sequences_and_maps_are_compared_element_by_element():
    golden = [{"cat": floats(0.75), "dog": floats(0.25)}] * 2
    moved = [golden[0], {"cat": floats(0.5), "dog": floats(0.25)}]
    assert "0.5 against 0.75 at [1]['cat']" in faults(moved, golden)
    assert faults(moved, golden, min_top1_agreement=1) == ""
    flipped = [golden[0], {"cat": floats(0.25), "dog": floats(0.75)}]
    assert "top-1 agreement of 0.5" in faults(flipped, golden, min_top1_agreement=0.6)
    assert "at [1][0]" in faults([floats([1]), floats([2])], [floats([1]), floats([3])])


def test_cosine_is_that_of_the_worst_sample(judge):
    actual, expected = [[300, 400], [3, 4]], [[3, 4], [4, 3]]  # 1 and 24 / 25
    assert judge(actual, expected, min_cosine=0.96).outcome == "pass"
    assert "cosine similarity of 0.96, below" in judge(actual, expected, min_cosine=0.97).message
    assert judge(actual, expected, min_cosine=0.9, atol=1).outcome == "fail"
    assert judge([[0, 0]], [[3, 4]], min_cosine=0.1).outcome == "fail"
    huge = judge(np.array([3e200, 4e200]), [4e200, 3e200], min_cosine=0.9)
    assert figures(huge)["min_cosine"] == pytest.approx(0.96)


def test_top1_is_the_share_of_rows_that_keep_their_best_class(judge):
    actual, expected = [[9, 1], [1, 9], [2, 1], [1, 2]], [[2, 1], [1, 2], [2, 1], [2, 1]]
    assert "top-1 agreement of 0.75." in judge(actual, expected, min_top1_agreement=0.75).message
    assert judge(actual, expected, min_top1_agreement=0.76).outcome == "fail"
    classes = np.array([1, 2, 3, 4])
    assert judge(classes, [1, 2, 3, 0], min_top1_agreement=0.75).outcome == "pass"
    assert judge(classes, [1, 2, 0, 0], min_top1_agreement=0.75).outcome == "fail"


def test_topk_is_the_mean_overlap_of_the_best_classes(judge):
    actual, expected = [[4, 3, 2, 1], [4, 1, 3, 2]], [[3, 4, 1, 2], [4, 3, 2, 1]]  # 2/2 and 1/2
    assert judge(actual, expected, min_topk_agreement=0.75, top_k=2).outcome == "pass"
    check = judge(actual, expected, min_topk_agreement=0.8, top_k=2)
    assert "top-2 agreement of 0.75, below the floor of 0.8" in check.message


@pytest.mark.parametrize(
    ("actual", "expected", "shape", "agreement"),
    [
        ([-INF, -1, -2], [-INF, -2, -1], None, 0),  # a masked class is not the best one
        ([0.3, 0.4, 0.3], [0.4, 0.3, 0.3], [3], 0),
        ([0.3, 0.4, 0.3], [0.4, 0.3, 0.3], ["N"], 0),
        ([0.9, 0.6, 0.1, 0.1], [0.9, 0.4, 0.2, 0.3], ["N"], 0.75),
        ([[0.9], [0.6]], [[0.8], [0.4]], None, 0.5),
        (np.array([[0, 0, 0, 9, 0]], np.uint8), [[9, 0, 0, 0, 0]], None, 0),
    ],
)
def test_top1_knows_vectors_batches_of_probabilities_and_quantized_scores(
    judge, actual, expected, shape, agreement
):
    check = judge(actual, expected, shape=shape, min_top1_agreement=1)
    assert (check.outcome, figures(check)["top1_agreement"]) == ("fail", agreement)


@pytest.mark.parametrize(
    ("actual", "expected", "rule"),
    [
        ([[0.9], [0.8]], [[0.1], [0.2]], {"min_cosine": 0.99}),
        ([[900], [800]], [[100], [200]], {"min_top1_agreement": 1}),
        ([[0.9, 0.1]], [[0.1, 0.9]], {"min_topk_agreement": 1}),
    ],
)
def test_a_rule_that_cannot_measure_a_change_does_not_pass_it(judge, actual, expected, rule):
    check = judge(actual, expected, **rule)
    assert check.outcome == "fail"
    assert "was compared value by value" in check.message
    assert judge(expected, expected, **rule).outcome == "pass"


def test_nondeterministic_compares_only_dtype_rank_and_finiteness(judge):
    assert judge([1, 2, 3], [7], nondeterministic=True).outcome == "pass"
    assert "shape" in judge([[1]], [7], nondeterministic=True).message
    assert "it holds NaN" in judge([NAN], [7], nondeterministic=True).message
    assert "dtype" in faults(floats([1]), np.array([1]), nondeterministic=True)


def test_one_bad_case_among_many_fails_and_is_named(tmp_path):
    driver = EngineDriver(tmp_path, parse("(float[1] x) => (float[1] y) { y = Neg(x) }"))
    driver.send([{"inputs": {"x": [n]}, "outputs": {"y": [-n + (n == 17)]}} for n in range(30)])
    assert "differs in case `case_17`" in driver.gate()["regression"].message


def test_nothing_passes_without_goldens(tmp_path):
    body = "{ y = Neg(x) z = Abs(x) }"
    driver = EngineDriver(tmp_path, parse(f"(float[1] x) => (float[1] y) {body}"))
    assert driver.gate()["regression"].outcome == "fail"
    driver.send([{"inputs": {"x": [1]}}])
    more_outputs = driver.upload(parse(f"(float[1] x) => (float[1] y, float[1] z) {body}"))
    more_inputs = driver.upload(parse(f"(float[1] x, float[1] w) => (float[1] y) {body}"))
    for version, words in ((more_outputs, "for output `z`"), (more_inputs, "for input `w`")):
        check = driver.gate(version)["regression"]
        assert (check.outcome, words in check.message) == ("fail", True)
    assert "`why` matches no output" in driver.gate(tolerances={"why": {}})["regression"].message
