from collections import Counter
from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules
from random import Random

import pytest
from onnx.backend.test.case import node

pytest.importorskip("torch", reason="needs the `torch` extra")

from onnxgate_workers.engine.pytorch.coverage import (
    CoverageResult,
    operator_cases,
    report,
    try_case,
)


def sampled_cases(monkeypatch):
    """The cases of a seeded sample of operators. The coverage command runs them all."""
    modules = sorted(module.name for module in iter_modules(node.__path__))
    sample = ["relu", *Random(0).sample(modules, 25)]
    # onnx makes an operator's cases when its module is imported, which is much of their cost.
    for name in sample:
        import_module(f"{node.__name__}.{name}")
    monkeypatch.setattr(node, "import_recursive", lambda package: None)
    operators = {name.replace("_", "") for name in sample}
    return [
        case
        for case in operator_cases()
        if "_expanded" not in case.name and case.model.graph.node[-1].op_type.lower() in operators
    ]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # some cases overflow on purpose
def test_most_onnx_cases_match_and_none_converts_and_then_goes_wrong(tmp_path, monkeypatch):
    cases = sampled_cases(monkeypatch)
    outcomes = [try_case(case, tmp_path) for case in cases]
    verdicts = Counter(outcome.outcome for outcome in outcomes)

    assert [outcome for outcome in outcomes if outcome.outcome == "wrong"] == []
    assert verdicts["match"] >= 0.5 * len(cases) >= 50

    # The comparison must be able to say no.
    relu = next(case for case in cases if case.name == "test_relu")
    ((inputs, (y,)),) = relu.data_sets
    for spoiled in (y + 1e-5, y[None], y.astype(float)):
        assert try_case(replace(relu, data_sets=[(inputs, [spoiled])]), tmp_path).outcome == "wrong"


def test_the_report_counts_cases_and_groups_operators():
    table = report(
        [
            CoverageResult("a", "Abs", "match"),
            CoverageResult("b", "Cast", "match"),
            CoverageResult("c", "Cast", "refused"),
            CoverageResult("d", "Unique", "wrong"),
        ]
    )
    assert "| 4 | 2 (50%) | 0 | 1 | 1 |" in table
    assert table.endswith("| All | Abs |\n| Some | Cast (1/2) |\n| None | Unique |")
