"""Which entries of the policy judge an output, and that a report's figures fit its verdict."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from onnxgate.domain.policy import Policy
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.evaluation import judge_rows

STRICT, LOOSE = {"atol": 0.01}, {"atol": 9}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """Output `key_0` is 1 more than the goldens expect, and `aux` is right."""
    model = parse("(float[1] x) => (float[1] key_0, float[1] aux) { key_0 = Abs(x) aux = Neg(x) }")
    driver = EngineDriver(tmp_path_factory.mktemp("regression"), model)
    driver.send([{"inputs": {"x": [3]}, "outputs": {"key_0": [2]}}])
    return driver


@pytest.mark.parametrize(
    ("tolerances", "outcome"),
    [
        ({"key_*": LOOSE}, "pass"),
        ({"key_*": LOOSE, "*": STRICT}, "pass"),
        ({"key_*": STRICT, "*": LOOSE}, "fail"),
        ({"key_*": STRICT, "key_0": LOOSE}, "pass"),
        ({"key_*": LOOSE, "*_0": STRICT}, "fail"),
        ({"key_*": STRICT, "*_0": LOOSE}, "fail"),
        ({"key_*": {"rtol": 1, "atol": 0}, "*_0": {"rtol": 0, "atol": 1}}, "pass"),
        ({"*": LOOSE, "value_*": STRICT}, "warn"),
        ({"*": LOOSE, "value_*": {"min_accuracy": 0.5}}, "fail"),
    ],
)
def test_a_name_wins_over_patterns_and_all_patterns_apply(driver, tolerances, outcome):
    assert driver.check("regression", None, tolerances).outcome == outcome


@pytest.mark.parametrize(
    ("names", "tolerances", "outcome"),
    [
        ({"key_0": "debug_0"}, {"debug_*": LOOSE}, "fail"),
        ({"key_0": "debug_0"}, {"debug_*": LOOSE, "*": STRICT}, "fail"),
        ({"key_0": "debug_0"}, {"debug_0": LOOSE, "key_*": STRICT}, "fail"),
        ({"key_0": "debug_0"}, {"debug_0": LOOSE, "key_0": STRICT}, "fail"),
        ({"key_0": "debug_0"}, {"*": LOOSE, "key_*": STRICT}, "fail"),
        ({"key_0": "aux", "aux": "key_0"}, {"aux": LOOSE}, "fail"),
        ({"key_0": "scores"}, {"key_*": LOOSE}, "pass"),
        ({"key_0": "scores"}, {"scores": LOOSE}, "pass"),
    ],
)
def test_a_rename_escapes_no_rule(driver, names, tolerances, outcome):
    renamed = driver.edit({"op": "rename", "names": names})
    assert driver.check("regression", renamed, tolerances).outcome == outcome


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"evaluate": {"f2": {"min": 0.5}}}, "'balanced_accuracy', 'precision'"),
        ({"evaluate": {"f1": {"minimum": 0.5}}}, "minimum"),
        ({"evaluate": {"f1": 0.5}}, "as in `{min: 0.5}`"),
        ({"evaluate": {"rmse": {"max_drop": 0.5}}}, "worse by any amount. Use `max_increase`"),
        ({"evaluate": {"auc": {"max_increase": 0.5}}}, "worse by any amount. Use `max_drop`"),
        ({"slices": ["region"]}, "needs a metric"),
        ({"detections": {"min_score": 0.5}}, "needs `scores`"),
        ({"detections": {"scores": "y"}}, "belongs on the output with the boxes"),
        ({"nondeterministic": True, "detections": {}}, "takes no other rule"),
    ],
)
def test_a_rule_that_could_judge_nothing_is_refused(entry, words):
    with pytest.raises(ValidationError, match=words):
        Policy(tolerances={"y": entry})


@pytest.mark.parametrize(
    ("declared", "rule", "outcome"),
    [
        ("N", {"min_metrics": {"f1": 0}}, "pass"),
        ("N", {"min_metrics": {"f1": 0}, "atol": 9}, "fail"),
        ("N", {"min_metrics": {"f1": 0}, "min_cosine": -1}, "fail"),
        ("2", {"min_metrics": {"f1": 0}}, "fail"),
    ],
)
def test_only_a_dynamic_dimension_may_have_another_size(tmp_path, declared, rule, outcome):
    driver = EngineDriver(
        tmp_path, parse("(float[N] x) => (float[M] y) { y = Concat<axis=0>(x, x) }")
    )
    driver.send([{"inputs": {"x": [1, 2]}}])
    shorter = parse(f"(float[N] x) => (float[{declared}] y) {{ y = Abs(x) }}")
    version = driver.upload(shorter, metrics={"f1": 1})
    assert driver.check("regression", version, {"y": rule}).outcome == outcome


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [({"rtol": 0, "atol": 0}, "fail"), ({"atol": 999}, "fail"), ({"atol": 1000}, "pass")],
)
def test_written_bounds_apply_to_integers_beside_another_rule(tmp_path, rule, outcome):
    check = judge_rows(tmp_path, [1001, 2], [1001, 2], rule | {"min_accuracy": 1}, expected=[1, 2])
    assert check.outcome == outcome


@pytest.mark.parametrize("as_block", [True, False])
@pytest.mark.parametrize("rule", [{}, {"max_mean_error": 9}], ids=str)
def test_a_new_nan_or_another_shape_counts_as_outside(tmp_path, rule, as_block):
    def figures(actual, expected):
        check = judge_rows(tmp_path, actual, expected, rule, expected=expected, as_block=as_block)
        assert check.outcome == "fail"
        found = check.details["outputs"]["y"]
        assert (found["elementwise"], found["worst_ratio"]) == (True, None)
        return found["outside"], found["values"], found["worst_cases"][0]["case"]

    assert figures([[1.0, 2.0], [3.0, math.nan]], [[1.0, 2.0], [3.0, 4.0]]) == (1, 4, "row_1")
    assert figures([[1.0], [3.0]], [[1.0, 2.0], [3.0, 4.0]]) == (4, 4, "row_0")


@pytest.mark.parametrize("as_block", [True, False])
def test_each_figure_belongs_to_the_case_and_place_that_is_named(tmp_path, as_block):
    expected = [[1000.0, 1.0], [1.0, 100.0], [5.0, 5.0]]
    actual = [[1010.0, 1.0], [1.5, 102.0], [5.0, 5.0]]
    check = judge_rows(tmp_path, actual, [0, 0, 0], {}, expected=expected, as_block=as_block)
    assert check.message.startswith(
        "Output `y` differs in case `row_1`: 2 of 2 values are outside rtol 0.001, atol 1e-05; the "
        "worst is 1.5 against 1 at [0, 0], an error of 0.5. 1 more of the 3 cases differ too."
    )


@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 7), (30, 2, 7)])
def test_a_block_has_the_figures_of_its_rows_one_by_one(tmp_path, shape):
    random = np.random.default_rng(0)
    expected = random.random(shape)
    actual = (expected + random.normal(size=shape) / 10).clip(0, 1)
    rule = {"atol": 0.1, "min_top1_agreement": 1, "min_cosine": 1}
    block, rows = (
        judge_rows(tmp_path, actual, np.zeros(30), rule, expected=expected, as_block=as_block)
        for as_block in (True, False)
    )
    assert (block.outcome, block) == ("fail", rows)


def test_a_figure_is_not_rounded_across_its_limit(tmp_path):
    rule, expected = {"min_cosine": 0.9999999}, [[1.0, 0.0]]
    check = judge_rows(tmp_path, [[1.0, 0.009]], [0], rule, expected=expected)
    assert "of 0.99996, below the floor of 0.9999999, in case `row_0`." in check.message


@pytest.mark.slow
def test_only_an_upload_or_a_changed_interface_is_advised_to_record_new_goldens(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)

    def message(job):
        assert job.verdict == "failed"
        return " ".join(check.message for check in client.report("m", job.version).checks)

    assert "record new goldens" in message(client.push("m", samples.model(2)))
    client.set_policy("m", {"tolerances": {"*": {"rtol": 0, "atol": 1e-6}}})
    quantized = client.edit("m", 1, [{"op": "quantize_dynamic"}])
    assert "record new goldens" not in message(quantized)
    assert f"`onnxgate explain m:{quantized.version}" in message(quantized)
