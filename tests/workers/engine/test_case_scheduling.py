"""Quick cases run two at a time, with the results and the first error of a run in order."""

import threading

import numpy as np
import pytest

from onnxgate_workers.engine import case_scheduling
from onnxgate_workers.engine.case_scheduling import run_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase

CASES = [GoldenCase(str(number), {"x": np.full(4, number)}) for number in range(100)]


@pytest.fixture(autouse=True)
def every_run_is_quick(monkeypatch):
    monkeypatch.setattr(case_scheduling, "_QUICK_SECONDS", 3600)


def test_results_keep_their_order_when_a_later_case_ends_first():
    later_has_ended, stages = threading.Event(), []

    def run(case):
        if case.name == "50":
            assert later_has_ended.wait(60)
            assert "50" in stages[-1].split(" or ")
        if case.name == "51":
            later_has_ended.set()
        return {"y": -case.inputs["x"]}

    results = run_cases(CASES, run, stages.append, may_overlap=True)
    found = [(case.name, outputs["y"][0]) for case, outputs in results]
    assert found == [(str(number), -number) for number in range(100)]


def test_the_first_case_that_fails_is_reported_after_all_before_it():
    def run(case):
        if int(case.name) >= 60:
            raise ValueError(case.name)
        return {}

    done = []
    with pytest.raises(ValueError, match="60"):
        done.extend(case for case, _ in run_cases(CASES, run, str, may_overlap=True))
    assert len(done) == 60


@pytest.mark.parametrize("cause", ["forbidden", "slow", "larger"])
def test_a_case_runs_alone_unless_it_is_known_to_be_quick(cause, monkeypatch):
    if cause == "slow":
        monkeypatch.setattr(case_scheduling, "_QUICK_SECONDS", 0)
    last = GoldenCase("last", {"x": np.zeros(5 if cause == "larger" else 4, int)})
    stages = []
    list(run_cases([*CASES, last], lambda _: {}, stages.append, may_overlap=cause != "forbidden"))
    assert stages[-1] == "last"
