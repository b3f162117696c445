import numpy as np
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error

from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver
from tests.support.files import npz, zipped

SCORES = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]


def linear(weights):
    return parse("(float[N,4] x) => (float[N,?] y) { y = MatMul(x, w) }", weights={"w": weights})


@pytest.mark.parametrize(
    ("actual", "labels", "accuracy"),
    [
        (SCORES, [0, 1, 2, 1], 0.75),
        (SCORES, [[0], [1], [2], [1]], 0.75),
        (SCORES, np.eye(3)[[0, 1, 2, 1]], 0.75),
        ([SCORES], [[0, 1, 0, 1]], 0.5),
        ([0.4, 0.35, 0.25], 0, 1),
        ([0.4, 0.35, 0.25], [1], 0),
        ([0.4, 0.35, 0.25], [1, 0, 0], 1),
        ([0.9, 0.2, 0.6, 0.1], [1, 0, 0, 0], 0.75),
        ([[0.9], [0.2]], [True, True], 0.5),
        ([[0.9, 0.8], [0.1, 0.7]], [[1, 1], [1, 1]], 0.75),
        ([[3.5], [0.25], [-1.5], [-0.25]], [1, 1, 0, 1], 0.75),
        ([[2], [5]], [2, 3], 0.5),
        (np.array([3, 1]), [3.0, 2.0], 0.5),
        (np.array([[0, 200, 3], [9, 1, 1]], np.uint8), [1, 2], 0.5),
        (np.array(["caf\xe9", "tea"], object), ["cafe\u0301", "Tea"], 0.5),
    ],
)
def test_accuracy_reads_scores_probabilities_and_classes(judge, actual, labels, accuracy):
    check = judge(actual, labels=labels, min_accuracy=accuracy)
    assert (check.outcome, check.details["outputs"]["y"]["accuracy"]) == ("pass", accuracy)
    if accuracy < 1:
        assert (
            "below the floor" in judge(actual, labels=labels, min_accuracy=accuracy + 0.01).message
        )


@pytest.mark.parametrize(
    ("actual", "labels", "rule", "words"),
    [
        (SCORES, None, {"min_accuracy": 0}, "the goldens have none"),
        (SCORES, None, {"max_mean_error_increase": 1}, "the goldens have none"),
        (SCORES, [0], {"min_accuracy": 0}, "shape [4], and the labels [1]"),
        (SCORES, [1, 2, 3, 1], {"min_accuracy": 0}, "classes are 0 to 2, and a label is 3"),
        (SCORES, list("abca"), {"min_accuracy": 0}, "the labels are text"),
        ([[3.5], [-1.5]], [3.5, -1], {"min_accuracy": 0}, "Use `mae`, `rmse` or `r2`"),
        (np.array([1, 2]), ["1", "2"], {"min_accuracy": 0}, "predicts int64, and the labels are"),
        (np.array(["a"], object), ["A"], {"max_accuracy_drop": 0.1}, "the labels are `A`"),
        ([[1], [2]], [1], {"max_mean_error": 9}, "shape [2, 1], and the labels [1]"),
        (
            np.zeros((0, 3), np.float32),
            [],
            {"min_accuracy": 0},
            "cannot be compared with its labels",
        ),
    ],
)
def test_labels_that_cannot_judge_an_output_fail_it(judge, actual, labels, rule, words):
    check = judge(actual, labels=labels, **rule)
    assert check.outcome == "fail"
    assert words in check.message
    assert "record new goldens" not in check.message


def test_mean_error_does_not_broadcast_a_column_against_a_vector(judge):
    actual, labels = [[1], [2], [6]], [1, 2, 3]
    assert judge(actual, labels=labels, max_mean_error=1).outcome == "pass"
    assert "mean error of 1, above" in judge(actual, labels=labels, max_mean_error=0.9).message


def test_an_output_with_a_label_rule_is_judged_by_it_alone(judge):
    rule = {"labels": [0, 1, 2, 0], "min_accuracy": 1}
    assert judge(SCORES, np.zeros((4, 3)), **rule).outcome == "pass"
    assert judge(SCORES, np.zeros((4, 3)), **rule, atol=0.1).outcome == "fail"
    assert judge(SCORES, np.zeros((4, 2)), **rule).outcome == "fail"


def test_a_floor_on_a_metric_needs_that_metric(judge):
    floor = {"min_metrics": {"f1": 0.9}}
    assert judge([1], [2], metrics={"f1": 0.9}, **floor).outcome == "pass"
    assert "is 0.89999, below" in judge([1], [1], metrics={"f1": 0.89999}, **floor).message
    assert "the version has none" in judge([1], [1], metrics={"auc": 1}, **floor).message


@pytest.mark.parametrize("rule", ["max_accuracy_drop", "max_mean_error_increase"])
def test_a_drop_is_measured_against_the_published_version_over_all_rows(tmp_path, rule):
    random = np.random.default_rng(0)
    x, true = floats(random.normal(size=(100, 4))), floats(random.normal(size=(4, 3)))
    good, worse = (floats(true + noise * random.normal(size=(4, 3))) for noise in (0.1, 0.8))
    if rule == "max_accuracy_drop":
        labels = (x @ true).argmax(axis=1)
        before, after = (accuracy_score(labels, (x @ w).argmax(axis=1)) for w in (good, worse))
    else:
        labels = x @ true
        before, after = (mean_absolute_error(labels, x @ w) for w in (good, worse))
    loss = abs(before - after)

    driver = EngineDriver(tmp_path, linear(good))
    parts = {"few.npz": slice(0, 3), "many.npz": slice(3, 100)}
    driver.send(
        zipped({n: npz({"x": x[rows], "labels": labels[rows]}) for n, rows in parts.items()})
    )
    published, candidate = driver.edit({"op": "standardize_names"}), driver.upload(linear(worse))

    def check(most, version=candidate, published=published):
        return driver.gate(version, {"y": {rule: most}}, published)["regression"]

    assert check(loss + 1e-4).outcome == "pass"
    assert check(loss - 1e-4).outcome == "fail"
    assert f"{after:.4g}, against the published {before:.4g}" in check(loss / 2).message
    assert check(0, driver.first, candidate).outcome == "pass"
    unpublished = check(0, published=None)
    assert (unpublished.outcome, "were skipped" in unpublished.message) == ("pass", True)


def test_a_published_version_that_cannot_be_measured_fails_the_relative_rule(tmp_path):
    driver = EngineDriver(tmp_path, linear(floats(np.eye(4))))
    driver.send(npz({"x": np.eye(4), "labels": np.arange(4)}))
    fewer_classes = driver.upload(linear(floats(np.eye(4)[:, :2])))
    other_output = driver.upload(parse("(float[N,4] x) => (float[N,4] z) { z = Neg(x) }"))
    for published in (fewer_classes, other_output):
        check = driver.gate(None, {"y": {"max_accuracy_drop": 1}}, published)["regression"]
        assert (check.outcome, "published version" in check.message) == ("fail", True)
