"""The pictures say what the figures say."""

from hypothesis import given, settings
from hypothesis import strategies as st

from onnxgate.domain.explanation import Explanation
from onnxgate.web.common.pictures.confusion import confusion
from onnxgate.web.common.pictures.errors import error_chart
from onnxgate.web.common.pictures.gauges import gauges
from onnxgate.web.common.pictures.lineage import lineage
from onnxgate.web.common.pictures.scales import Scale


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


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), max_size=4))
def test_a_scale_holds_every_value(values):
    scale = Scale.around(values)
    assert scale.low < scale.high
    assert all(0 <= scale.percent(value) <= 100 for value in values)


def test_a_scale_has_round_ends_and_does_not_magnify_noise():
    assert Scale.around([0.3, 0.72]) == (0.3, 0.8)
    assert Scale.around([0.950001, 0.950002]) == (0.95, 0.96)
    assert Scale.around([1.0]) == (0.99, 1)


def test_a_matrix_of_many_classes_gives_its_most_common_mistakes():
    counts = [[90 * (row == column) for column in range(20)] for row in range(20)]
    counts[3][7], counts[5][1] = 10, 30
    matrix = confusion({"classes": list("abcdefghijklmnopqrst"), "counts": counts})

    mistakes = [(cell.label, cell.answer, cell.share) for cell in matrix.common_mistakes]
    assert (matrix.fits, mistakes) == (False, [("f", "b", 0.25), ("d", "h", 0.1)])


def test_the_error_along_a_network_lies_on_its_decades_between_zero_and_infinity():
    def chart(*errors):
        values = [
            {"value": "v", "op_type": "Add", "position": at, "error": error, "entering_error": 0}
            for at, error in enumerate(errors)
        ]
        rest = {"suspects": [], "outputs": {}, "cases": 1, "traced_cases": [], "notes": []}
        return error_chart(Explanation(version=2, against=1, summary="", values=values, **rest))

    drawn = chart(0, 0.001, 0.01, None)

    ticks = dict(drawn.ticks)
    assert [place.y for place in drawn.places] == [100, ticks["0.001"], ticks["0.01"], 0]
    assert [place.x for place in drawn.places] == [0, 33.33, 66.67, 100]
    assert chart(0, 0) is None and chart() is None
