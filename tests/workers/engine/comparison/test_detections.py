import numpy as np
import pytest

from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver

A, B, C = [0, 0, 10, 10], [20, 20, 30, 40], [50, 50, 60, 60]
RULE = {"scores": "scores", "classes": "labels", "min_match": 1}


def detector(boxes, labels, scores=None, images=()):
    """A model that finds these boxes in every image."""
    count = len(boxes)
    weights = {
        "b": floats(boxes).reshape(*images, count, 4),
        "s": floats(scores or [0.9] * count).reshape(*images, count),
        "c": np.array(labels, np.int64).reshape(*images, count),
    }
    rows = "B,K" if images else "K"
    return parse(
        f"(float[1] x) => (float[{rows},4] boxes, float[{rows}] scores, int64[{rows}] labels)"
        "{ boxes = Mul(b, x) scores = Mul(s, x) labels = Identity(c) }",
        weights=weights,
    )


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """The check of a detector, where the goldens expect A of class 1 and B of class 2."""
    driver = EngineDriver(tmp_path_factory.mktemp("detections"), detector([A, B], [1, 2]))
    driver.send([{"name": "street", "inputs": {"x": [1]}}])

    def check(*found, steps=(), **rule):
        version = driver.edit(*steps) if steps else driver.upload(detector(*found))
        return driver.check("regression", version, {"boxes": {"detections": RULE | rule}})

    return check


@pytest.mark.parametrize(
    ("found", "rule", "paired", "outcome"),
    [
        (([B, A], [2, 1]), {}, 2, "pass"),
        (([[10, 10, 0, 0], B], [1, 2]), {}, 2, "pass"),
        (([[0, 0, 10, 5], B], [1, 2]), {}, 2, "pass"),  # an overlap of exactly 0.5
        (([[0, 0, 10, 4.9], B], [1, 2]), {}, 1, "fail"),
        (([A, B], [2, 1]), {}, 0, "fail"),
        (([], []), {"min_match": 0.1}, 0, "fail"),
        (([A], [1]), {"min_match": 0.5}, 1, "pass"),
        (([A, B, C], [1, 2, 1]), {"min_match": 0.7}, 2, "fail"),
        (([A, A, B], [1, 1, 2]), {}, 2, "fail"),
        (([A, B, C], [1, 2, 1], [0.9, 0.8, 0.1]), {"min_score": 0.5}, 2, "pass"),
        (([A, B], [1, 2], [0.1, 0.1]), {"min_score": 0.5}, 0, "fail"),
        (([A, B, [0, 0, 0, 0], C], [1, 2, 0, 0], [0.9, 0.8, 0.1, 0]), {}, 2, "pass"),
    ],
)
def test_boxes_are_paired_by_overlap_and_class(check, found, rule, paired, outcome):
    result = check(*found, **rule)
    figures = result.details["outputs"]["boxes"]["detections"]
    assert (result.outcome, figures["paired"], figures["expected"]) == (outcome, paired, 2)


def test_the_message_counts_the_boxes_and_names_the_worst_case(check):
    assert check([A, C], [1, 1]).message == (
        "Output `boxes` finds 1 of the 2 expected boxes, and 1 more: a match of 0.5, below the "
        "floor of 1. The worst case is `street`."
    )


def test_the_rule_follows_its_outputs_through_a_rename(check):
    result = check(steps=[{"op": "rename", "names": {"boxes": "b0", "labels": "classes"}}])
    assert (result.outcome, result.details["outputs"]["b0"]["detections"]["paired"]) == ("pass", 2)


@pytest.mark.parametrize(
    ("found", "rule", "words"),
    [
        (([A, B], [1, 2]), {"classes": "label"}, "no such output. Did you mean `labels`?"),
        (([A, B], [1, 2]), {"count": "labels"}, "not one number per image"),
        (([A, B], [1, 2], [0.9, np.nan]), {}, "it holds NaN"),
        (([A, B], [1, 2], None, (1,)), {}, "its shape is [1, 2, 4], not [2, 4]"),
    ],
)
def test_outputs_that_are_no_detections_fail_with_the_cause(check, found, rule, words):
    result = check(*found, **rule)
    assert (result.outcome, words in result.message) == ("fail", True), result.message


def test_boxes_are_paired_within_each_image_of_a_batch(tmp_path):
    signature = "(float[B,K,4] x, int64[B] n) => (float[B,K,4] boxes, int64[B] found)"
    driver = EngineDriver(
        tmp_path, parse(signature + "{ boxes = Identity(x) found = Identity(n) }")
    )

    def outcome(expected):
        inputs = {"x": [[A, C], [B, C]], "n": [1, 1]}
        driver.send([{"inputs": inputs, "outputs": {"boxes": expected}}], "replace")
        rule = {"detections": {"count": "found"}}
        return driver.check("regression", None, {"boxes": rule}).outcome

    assert (outcome([[A, B], [B, A]]), outcome([[B, C], [A, C]])) == ("pass", "fail")


@pytest.mark.parametrize(("boxes", "rule"), [([[0, 0, 0, 0]], {}), ([A], {"min_score": 50})])
def test_goldens_that_expect_no_box_pass_no_detector(tmp_path, boxes, rule):
    driver = EngineDriver(tmp_path, detector(boxes, [1]))
    driver.send([{"inputs": {"x": [1]}}])
    check = driver.check("regression", None, {"boxes": {"detections": RULE | rule}})
    assert (check.outcome, "The goldens expect no box" in check.message) == ("fail", True)
