from collections import Counter
from dataclasses import replace

import pytest

pytest.importorskip("torch", reason="needs the `torch` extra")

from onnxgate_workers.engine.pytorch.coverage import Outcome, operator_cases, report, try_case


def test_most_onnx_cases_match_and_none_converts_and_then_goes_wrong(tmp_path):
    # The expanded forms repeat these at twice the cost. The coverage command runs them all.
    cases = [case for case in operator_cases() if "_expanded" not in case.name]
    outcomes = [try_case(case, tmp_path) for case in cases]
    verdicts = Counter(outcome.verdict for outcome in outcomes)

    assert [outcome for outcome in outcomes if outcome.verdict == "wrong"] == []
    assert verdicts["match"] >= 0.8 * len(cases)
    assert verdicts["rounding"] <= 0.005 * len(cases)

    # The comparison must be able to say no.
    relu = next(case for case in cases if case.name == "test_relu")
    ((inputs, (y,)),) = relu.data_sets
    for spoiled in (y + 1e-5, y[None], y.astype(float)):
        assert try_case(replace(relu, data_sets=[(inputs, [spoiled])]), tmp_path).verdict == "wrong"


def test_the_report_counts_cases_and_groups_operators():
    table = report(
        [
            Outcome("a", "Abs", "match"),
            Outcome("b", "Cast", "match"),
            Outcome("c", "Cast", "refused"),
            Outcome("d", "Unique", "wrong"),
        ]
    )
    assert "| 4 | 2 (50%) | 0 | 1 | 1 |" in table
    assert table.endswith("| All | Abs |\n| Some | Cast (1/2) |\n| None | Unique |")
