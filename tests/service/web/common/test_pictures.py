"""The pictures say what the figures say."""

from hypothesis import given, settings
from hypothesis import strategies as st

from onnxgate.web.common.pictures.gauges import gauges
from onnxgate.web.common.pictures.lineage import lineage


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 40), max_size=30))
def test_each_line_leads_unbroken_from_a_version_to_its_parent_and_no_other(picks):
    parents = {number: pick % number or None for number, pick in enumerate(picks, 1)}
    numbers = sorted(parents, reverse=True)
    rows = dict(zip(numbers, lineage([(n, parents[n]) for n in numbers]).rows, strict=True))

    for number, row in rows.items():
        below = (n for n in range(number - 1, 0, -1) if row.parent_lane not in rows[n].passing)
        end = None if row.parent_lane is None else next(below)
        assert end == parents[number]
        assert end is None or rows[end].lane == row.parent_lane
        assert row.has_children == (number in parents.values())
        assert row.lane not in row.passing


def test_a_gauge_has_the_limit_in_its_middle_and_three_decades_on_each_side():
    def drawn(ratio):
        [gauge] = gauges({"elementwise": True, "worst_ratio": ratio, "rtol": 0.1, "atol": 0})
        return gauge.position, gauge.within

    assert [drawn(ratio) for ratio in (0, 0.1, 1, 10, 1e9, None)] == [
        *((0, True), (33.33, True), (50, True)),
        *((66.67, False), (100, False), (100, False)),
    ]


def test_other_rules_are_drawn_as_the_share_of_their_allowance_that_is_used():
    rules = {"min_cosine": 0.99, "min_top1_agreement": 1, "max_accuracy_drop": 0.02}
    figures = {"min_cosine": 0.999, "top1_agreement": 0.9, "accuracy": 0.93}
    found = gauges({"tolerance": rules, "baseline_accuracy": 0.95, **figures})

    assert [(gauge.title, gauge.position, gauge.within) for gauge in found] == [
        ("Cosine similarity", 33.33, True),
        ("Top-1 agreement", 100, False),
        ("Accuracy drop", 50, True),
    ]
