"""Limits on all rows and on slices, and what the report says of them."""

import math

import numpy as np
import pytest

from tests.support.evaluation import entries

DROP = {"evaluate": {"accuracy": {"max_drop": 0.05}}, "slices": ["region"]}


def flipped(rows, island, wrong):
    """Labels, and answers that miss the first `wrong` rows, which are on the island."""
    labels = np.arange(rows) % 2
    regions = np.where(np.arange(rows) < island, "island", "mainland")
    answers = np.where(np.arange(rows) < wrong, 1 - labels, labels)
    return answers, labels, {"baseline": labels, "slices": {"region": regions}}


def test_a_slice_that_collapses_fails_although_the_whole_holds(judge):
    answers, labels, table = flipped(1000, island=50, wrong=20)
    check = judge(answers, labels, DROP, **table)
    assert check.message == (
        "Output `y` has an accuracy of 0.6 on `region=island` (50 rows), against the published 1; "
        "the policy allows a drop of 0.05. In `y`, 20 rows went from right to wrong."
    )
    common = {"output": "y", "metric": "accuracy", "baseline": 1}
    assert check.details["evaluation"] == [
        common | {"slice": None, "rows": 1000, "value": 0.98, "outcome": "pass"},
        common | {"slice": "region=island", "rows": 50, "value": 0.6, "outcome": "fail"},
        common | {"slice": "region=mainland", "rows": 950, "value": 1, "outcome": "pass"},
    ]


@pytest.mark.parametrize(("island", "wrong"), [(20, 2), (1, 1), (3, 3)])
def test_a_few_rows_that_flip_may_be_noise(judge, island, wrong):
    answers, labels, table = flipped(200, island, wrong)
    check = judge(answers, labels, DROP, **table)
    assert (check.outcome, entries(check, "outcome")["accuracy", "region=island"]) == (
        "pass",
        "warn",
    )
    assert "`region=island` is beyond its limit, but may be noise" in check.message


def test_a_floor_applies_to_the_whole_and_not_to_slices(judge):
    answers, labels, table = flipped(200, island=10, wrong=10)
    check = judge(answers, labels, DROP | {"evaluate": {"accuracy": {"min": 0.95}}}, **table)
    assert (check.outcome, entries(check)["accuracy", "region=island"]) == ("pass", 0)


def test_a_metric_that_is_undefined_on_a_slice_says_so(judge):
    rule = {"evaluate": {"auc": {"min": 0.5}}, "slices": ["shop"]}
    check = judge([0.1, 0.9, 0.3], [0, 1, 0], rule, slices={"shop": [1, 1, 2]})
    assert entries(check) == {("auc", None): 1, ("auc", "shop=1"): 1, ("auc", "shop=2"): None}
    assert entries(check, "baseline") == dict.fromkeys(entries(check))
    assert check.outcome == "pass"
    assert "`auc` is undefined on `shop=2`" in check.message


def test_an_input_can_be_sliced_by_and_a_column_that_cannot_fails(judge):
    rule = {"min_accuracy": 0, "slices": ["ours"]}
    assert entries(judge([0, 1, 1], [0, 1, 0], rule))["accuracy", "ours=1"] == 0.5
    check = judge([0, 1], [0, 1], rule | {"slices": ["regoin"]}, slices={"region": ["a", "b"]})
    assert check.outcome == "fail"
    assert "no such column. Did you mean `region`?" in check.message
    check = judge(np.arange(1001), np.arange(1001), rule)
    assert (check.outcome, "has 1,001 different values" in check.message) == ("fail", True)


def test_a_shorthand_and_its_long_form_both_apply(judge):
    def outcome(short, long):
        rule = {"min_accuracy": short, "evaluate": {"accuracy": {"min": long}}}
        return judge([0, 1], [0, 0], rule).outcome

    assert (outcome(0.5, 0.5), outcome(0.6, 0.5), outcome(0.5, 0.6)) == ("pass", "fail", "fail")


def test_a_metric_with_no_limit_is_reported_and_excuses_nothing(judge):
    check = judge([1.0, 2.0], [1, 3], {"evaluate": {"mae": {}}}, expected=[1.0, 2.5])
    assert (check.outcome, entries(check)) == ("fail", {("mae", None): 0.5})


def test_a_baselines_nan_neither_fails_the_fix_nor_excuses_other_rows(judge):
    rule, labels, baseline = {"max_mean_error_increase": 0.1}, [1, 2, 3], [1.0, 2.0, math.nan]

    def outcome(answers):
        return judge(answers, labels, rule, baseline=baseline, expected=answers).outcome

    assert (outcome([1.0, 2.0, 3.5]), outcome([5.0, 2.0, 3.0])) == ("pass", "fail")


def test_a_candidates_nan_meets_no_limit(judge):
    check = judge([0.2, 0.9, math.nan], [0, 1, 1], {"evaluate": {"auc": {"min": 0}}})
    assert (check.outcome, entries(check)) == ("fail", {("auc", None): None})


def test_a_baseline_that_is_older_than_a_class_gets_that_class_wrong(judge):
    check = judge(list("abc"), list("abc"), {"max_accuracy_drop": 0}, baseline=list("abb"))
    assert (check.outcome, entries(check, "baseline")) == ("pass", {("accuracy", None): 2 / 3})


@pytest.mark.parametrize("as_block", [True, False])
def test_the_report_lists_the_rows_that_broke_the_rule(judge, as_block):
    labels, before, after = list("aabbc"), list("abbbc"), list("abbac")
    newly = {"case": "row_3", "label": "b", "answer": "a", "baseline": "b"}
    always = {"case": "row_1", "label": "a", "answer": "b", "baseline": "b"}

    def figures(**rule):
        check = judge(after, labels, rule, baseline=before, as_block=as_block)
        assert check.outcome == "fail"
        assert "worst_cases" not in check.details["outputs"]["y"]
        return check.details["outputs"]["y"]

    assert figures(max_accuracy_drop=0.1)["wrong_rows"] == [newly]
    assert figures(min_top1_agreement=1)["wrong_rows"] == [newly]
    floor = figures(min_accuracy=0.9)
    assert (floor["wrong_rows"], floor["wrong"], floor["right_to_wrong"]) == ([newly, always], 2, 1)
    counts = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert floor["confusion_matrix"] == {"classes": list("abc"), "counts": counts}


def test_a_regressors_report_lists_the_rows_whose_error_grew_most(judge):
    check = judge([1.0, 4.0, 6.0], [1, 2, 3], {"max_mean_error": 9}, baseline=[0.0, 2.0, 5.0])
    assert check.details["outputs"]["y"]["wrong_rows"] == [
        {"case": "row_1", "label": "2", "answer": "4", "baseline": "2"},
        {"case": "row_2", "label": "3", "answer": "6", "baseline": "5"},
    ]
    assert check.message == (
        "`y` has a mean error of 1.667, against the published 1. Every output passes in 3 cases."
    )


RARE = np.arange(100) < 5


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"accuracy": {"min": 0.9}}, "an accuracy of 0.95 by always answering `0`"),
        ({"accuracy": {"max_drop": 0.05}}, "above 0.5 on `balanced_accuracy`"),
        ({"recall": {"min": 0.9}}, "a recall of 1 by always answering `1`"),
        ({"log_loss": {"max": 0.5}}, "a log loss of 0.1985"),
        ({"rmse": {"max": 0.3}}, "`min` above 0 on `r2`"),
        ({"rmse": {"max": 0.2}}, None),
        ({"accuracy": {"max_drop": 0.02}}, None),
        ({"accuracy": {"min": 0.9}, "auc": {"min": 0.8}}, None),
    ],
)
def test_a_rule_that_a_constant_meets_gets_a_warning_and_a_better_rule(judge, rules, words):
    scores = np.where(RARE, 0.9, 0.1)
    check = judge(scores, RARE.astype(int), {"evaluate": rules}, check="golden_quality")
    assert check is None if words is None else words in check.message


def test_a_common_class_that_sorts_last_is_named_as_the_positive_one(judge):
    labels, rule = np.where(RARE, "churn", "stay"), {"evaluate": {"f1": {"min": 0.4}}}
    assert "an F1 of 0.9744 for `stay`" in judge(["stay"] * 100, labels, rule).message
    warning = judge(labels, labels, rule, check="golden_quality")
    assert "Name the other as `positive_class`" in warning.message
    check = judge(["stay"] * 100, labels, rule | {"positive_class": "churn"})
    assert "an F1 of 0 for `churn`, below the floor" in check.message


def test_scores_that_add_up_to_more_than_one_do_not_lower_the_loss(judge):
    check = judge(np.ones((3, 3), "f4"), [0, 1, 2], {"evaluate": {"log_loss": {"max": 0.5}}})
    assert (check.outcome, entries(check)["log_loss", None]) == ("fail", pytest.approx(math.log(3)))


def test_a_large_error_is_written_in_full(judge):
    check = judge([1536540.0], [0], {"evaluate": {"rmse": {"max": 1.5e6}}})
    assert "an RMSE of 1536540, above the ceiling of 1500000." in check.message


def test_rows_with_no_value_to_slice_by_are_a_slice_of_their_own(judge):
    check = judge([0.9, 0.9, math.nan], [1, 0, 1], {"min_accuracy": 0, "slices": ["ours"]})
    rows = {name: count for (_, name), count in entries(check, "rows").items()}
    assert rows == {None: 3, "ours=": 1, "ours=0.9": 2}
