"""The gate does its costly work once."""

import numpy as np
import pytest

from onnxgate_workers.engine import runtime
from onnxgate_workers.engine.goldens import cached_pack, pack
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.files import npz, zipped

CASES = 40
MODEL = "(float[N,4] x) => (float[N,4] y) {{ y = {}(x) }}"


@pytest.fixture
def driver(tmp_path):
    driver = EngineDriver(tmp_path, parse(MODEL.format("Relu")))
    inputs = np.random.default_rng(0).uniform(1, 2, (CASES, 1, 4)).astype(np.float32)
    inputs[-1] *= -1
    driver.send(zipped({f"{number:02}.npz": npz({"x": x}) for number, x in enumerate(inputs)}))
    return driver


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def test_the_goldens_are_parsed_once_and_the_model_is_loaded_once(driver, monkeypatch):
    reads = count_calls(monkeypatch, pack, "_read_case")
    sessions = count_calls(monkeypatch, runtime, "_new_session")
    checks = driver.gate()
    assert (checks["regression"].outcome, checks["probes"].outcome) == ("pass", "pass")
    assert CASES <= len(reads) < 1.5 * CASES  # some checks look at the first few
    assert len(sessions) == 1


@pytest.mark.parametrize("room", [0, 5000, 2**24])
def test_the_last_case_is_judged_whether_or_not_the_goldens_fit_in_memory(
    driver, monkeypatch, room
):
    monkeypatch.setattr(cached_pack, "_MAX_BYTES_IN_MEMORY", room)
    check = driver.gate(driver.upload(parse(MODEL.format("Abs"))))["regression"]
    figures = check.details["outputs"]["y"]
    assert (check.outcome, figures["cases"], figures["outside"]) == ("fail", CASES, 4)
    assert figures["worst_cases"][0]["case"] == "39"
