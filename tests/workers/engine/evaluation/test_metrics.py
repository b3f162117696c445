"""Every metric equals scikit-learn's."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from onnxgate.domain.evaluation import SCORE_METRICS
from tests.support.evaluation import entries

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true"),
]

ROWS = 120
REGIONS = np.array(["north", "south", "island"])[np.arange(ROWS) % 3]
UNLABELLED = np.arange(ROWS) % 7 == 0


def classified(count, present=None):
    """Logits with many ties between rows, and labels of the first `present` classes."""
    random = np.random.default_rng(count)
    labels = random.integers(present or count, size=ROWS)
    patterns = random.normal(size=(6, count))
    logits = patterns[random.integers(6, size=ROWS)] + np.eye(count)[labels]
    return logits, labels


def of_answers(labels, answers, **average):
    return {
        "accuracy": metrics.accuracy_score(labels, answers),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, answers),
        "precision": metrics.precision_score(labels, answers, zero_division=0, **average),
        "recall": metrics.recall_score(labels, answers, zero_division=0, **average),
        "f1": metrics.f1_score(labels, answers, zero_division=0, **average),
    }


def of_probabilities(labels, probabilities):
    count = probabilities.shape[1]
    scored = [1] if count == 2 else np.unique(labels)
    columns = np.eye(count)[labels][:, scored], probabilities[:, scored]
    average = {} if count == 2 else {"average": "macro"}
    return of_answers(labels, probabilities.argmax(axis=1), **average) | {
        "auc": metrics.roc_auc_score(*columns),
        "average_precision": metrics.average_precision_score(*columns),
        "log_loss": metrics.log_loss(labels, probabilities, labels=range(count)),
    }


def assert_equals_oracle(judge, outputs, labels, oracle, *, as_block=True, **keys):
    """On all labelled rows, and on each region. `oracle` takes a mask of rows."""
    masks = {f"region={name}": name == REGIONS for name in REGIONS} | {None: True}
    expected = {
        (metric, name): value
        for name, mask in masks.items()
        for metric, value in oracle(mask & ~UNLABELLED).items()
    }
    rules = {"evaluate": {metric: {"min": -99} for metric, _ in expected}, "slices": ["region"]}
    table = {"slices": {"region": REGIONS}, "unlabelled": UNLABELLED, "as_block": as_block}
    check = judge(outputs, labels, rules | keys, **table)
    assert check.outcome == "pass", check.message
    assert entries(check) == pytest.approx(expected, rel=1e-9)
    rows = {name: count for (_, name), count in entries(check, "rows").items()}
    assert rows == {name: (mask & ~UNLABELLED).sum() for name, mask in masks.items()}


@pytest.mark.parametrize("form", ["probabilities", "logits"])
@pytest.mark.parametrize(("count", "present"), [(2, 2), (4, 4), (4, 3), (3, 2)])
def test_metrics_of_scores(judge, count, present, form):
    logits, labels = classified(count, present)
    probabilities = softmax(logits, axis=1)
    outputs = logits if form == "logits" else probabilities
    assert_equals_oracle(
        judge, outputs, labels, lambda rows: of_probabilities(labels[rows], probabilities[rows])
    )


@pytest.mark.parametrize(
    ("form", "shape", "as_block"),
    [(expit, (-1,), True), (np.asarray, (-1, 1), True), (np.asarray, (-1,), False)],
)
def test_metrics_of_a_single_probability_or_logit(judge, form, shape, as_block):
    logits, labels = classified(2)
    margin = logits[:, 1] - logits[:, 0]
    both = np.stack([expit(-margin), expit(margin)], axis=1)
    assert_equals_oracle(
        judge,
        form(margin).reshape(shape),
        labels,
        lambda rows: of_probabilities(labels[rows], both[rows]),
        as_block=as_block,
    )


def test_metrics_of_one_hot_and_of_text_labels(judge):
    logits, labels = classified(3)
    probabilities, names = softmax(logits, axis=1), ["oak", "elm", "ash"]

    def oracle(rows):
        return of_probabilities(labels[rows], probabilities[rows])

    assert_equals_oracle(judge, logits, np.eye(3)[labels], oracle)
    assert_equals_oracle(judge, logits, np.array(names)[labels], oracle, classes=names)


@pytest.mark.parametrize(
    ("names", "keys", "average"),
    [
        ([0, 1], {}, {}),
        ([-1, 1], {}, {}),
        (["no", "yes"], {}, {"pos_label": "yes"}),
        (["fraud", "ok"], {"positive_class": "fraud"}, {"pos_label": "fraud"}),
        ([3, 5, 7, 9], {}, {"average": "macro"}),
        (["a", "b", "c", "d"], {}, {"average": "macro"}),
    ],
)
def test_metrics_of_answers(judge, names, keys, average):
    logits, indices = classified(len(names), min(len(names), 3))
    labels, answers = np.array(names)[indices], np.array(names)[logits.argmax(axis=1)]
    assert_equals_oracle(
        judge,
        answers,
        labels,
        lambda rows: of_answers(labels[rows], answers[rows], **average),
        **keys,
    )


@pytest.mark.parametrize(("targets", "offset"), [(1, 0), (3, 0), (1, 1e6)])
def test_metrics_of_a_regressor(judge, targets, offset):
    random = np.random.default_rng(0)
    labels = offset + random.normal(size=(ROWS, targets)) * np.arange(1, targets + 1)
    answers = labels + random.normal(size=labels.shape) / 2

    def oracle(rows):
        return {
            "mae": metrics.mean_absolute_error(labels[rows], answers[rows]),
            "rmse": metrics.root_mean_squared_error(labels[rows], answers[rows]),
            "r2": metrics.r2_score(labels[rows], answers[rows]),
        }

    assert_equals_oracle(judge, answers, labels.squeeze(), oracle)


def test_every_token_or_pixel_of_a_row_counts(judge):
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(10, 6, 3)), random.integers(3, size=(10, 6))
    check = judge(logits, labels, {"evaluate": {"f1": {"min": 0}}})
    f1 = metrics.f1_score(labels.ravel(), logits.argmax(axis=-1).ravel(), average="macro")
    assert (entries(check), entries(check, "rows")) == (
        {("f1", None): pytest.approx(f1)},
        {("f1", None): 10},
    )
    images = logits + random.normal(size=logits.shape)
    check = judge(logits, images, {"evaluate": {"r2": {"min": -9}}})
    assert entries(check)["r2", None] == pytest.approx(
        metrics.r2_score(images.ravel(), logits.ravel())
    )


def test_a_probability_of_zero_has_scikit_learns_finite_loss(judge):
    probabilities, labels = np.array([[1, 0], [0.25, 0.75], [0, 1]], "f4"), [1, 1, 0]
    check = judge(probabilities, labels, {"evaluate": {"log_loss": {"max": 99}}})
    expected = metrics.log_loss(labels, probabilities)
    assert entries(check)["log_loss", None] == pytest.approx(expected, rel=1e-6)


def test_logits_too_large_for_distinct_probabilities_keep_their_order(judge):
    check = judge([50.0, 60.0, 70.0, 80.0], [0, 0, 1, 1], {"evaluate": {"auc": {"min": 1}}})
    assert (check.outcome, entries(check)) == ("pass", {("auc", None): 1})


@pytest.mark.parametrize("metric", sorted(SCORE_METRICS))
def test_a_metric_of_scores_asked_of_a_label_output_fails(judge, metric):
    check = judge([0, 1, 1], [0, 1, 1], {"evaluate": {metric: {"min": 0}}})
    assert check.outcome == "fail"
    assert "it gives classes" in check.message
    assert "Put them on the output that has probabilities or logits" in check.message


@pytest.mark.parametrize(
    ("outputs", "labels", "keys", "words"),
    [
        ([[0.9, 0.1], [0.2, 0.8]], [1, 2], {}, "its classes are 0 to 1, and a label is 2"),
        ([[0.9, 0.1], [0.2, 0.8]], ["a", "b"], {}, "Name the columns with `classes`"),
        ([[0.9, 0.1], [0.2, 0.8]], ["a", "B"], {"classes": ["a", "b"]}, "a label is `B`"),
        ([[0.9, 0.1], [0.2, 0.8]], [0, 1], {"classes": [0, 1, 2]}, "`classes` names 3"),
        ([[0.9, 0.1], [0.2, 0.8]], [0, 1], {"positive_class": 2}, "`positive_class` is `2`"),
        ([0.9, 0.2, 0.4], [0, 1, 2], {}, "the labels are `0`, `1`, `2`"),
        (["yes", "no"], ["Y", "N"], {}, "it answers `no`, `yes`, and the labels are `N`, `Y`"),
        ([[0.9, 0.1], [0.2, 0.8]], [0, 0], {"evaluate": {"recall": {"min": 0}}}, "is undefined"),
    ],
)
def test_labels_that_fit_no_class_fail_with_the_cause(judge, outputs, labels, keys, words):
    check = judge(outputs, labels, {"evaluate": {"f1": {"min": 0}}} | keys)
    assert (check.outcome, words in check.message) == ("fail", True), check.message
