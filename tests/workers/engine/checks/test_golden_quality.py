import tracemalloc

import numpy as np
import pytest

from onnxgate_workers.engine import lazy_model
from onnxgate_workers.engine.goldens import cached_pack
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.files import npy, zipped

RELU = parse("(float[N,?] x) => (float[N,?] y) { y = Relu(x) }")


def warning(tmp_path, rows, tolerance=None, labels=None):
    driver = EngineDriver(tmp_path, RELU)
    cases = [{"inputs": {"x": [row]}} for row in rows]
    for case, label in zip(cases, labels or (), strict=False):
        case["labels"] = [label]
    driver.send(cases)
    checks = driver.gate(tolerances={"y": tolerance or {}})
    assert checks["regression"].outcome == "pass"
    return checks.get("golden_quality")


@pytest.mark.parametrize(
    ("rows", "tolerance", "labels", "words"),
    [
        ([[-1, -2], [1e-6, -1]], None, None, "`y` would pass if it were all zeros"),
        ([[0.1, 0.2], [0.3, 0]], {"atol": 0.5}, None, "`y` would pass if it were all zeros"),
        ([[1, -1], [1, -2], [1.0001, -3]], None, None, "`y` is the same in all 3 cases"),
        ([[1, 2], [2, 4]], {"min_cosine": 0.99}, None, "`y` is the same in all 2 cases"),
        ([[1, 2], [3, 1], [0, 5], [2, 3]], {"min_top1_agreement": 0.7}, None, "a constant would"),
        ([[1, 2], [1, 2]], None, None, "All 2 golden cases have the same inputs"),
        ([[0, 0]], None, None, "Every golden input is all zeros"),
        ([[]], None, None, "`y` is empty in every case"),
        ([[1, 2]], {"nondeterministic": True}, None, "has no random operator"),
        (
            [[1, 2]] * 3 + [[2, 1]],
            {"min_accuracy": 0.7},
            [1, 1, 1, 0],
            "0.75 by always answering `1`",
        ),
    ],
)
def test_goldens_that_prove_little_get_a_warning(tmp_path, rows, tolerance, labels, words):
    check = warning(tmp_path, rows, tolerance, labels)
    assert check.outcome == "warn"
    assert words in check.message


@pytest.mark.parametrize(
    ("rows", "tolerance", "labels"),
    [
        ([[1, 2]], None, None),
        ([[-1, -2], [-1, -3], [0.1, 0]], None, None),
        ([[1, 2], [1, 2, 3]], None, None),
        ([[1, 2], [3, 1]], {"min_top1_agreement": 0.7}, None),
        ([[1, 2]] * 3 + [[2, 1]], {"min_accuracy": 0.8}, [1, 1, 1, 0]),
    ],
)
def test_good_goldens_get_no_entry(tmp_path, rows, tolerance, labels):
    assert warning(tmp_path, rows, tolerance, labels) is None


def test_memory_does_not_grow_with_the_values_of_many_cases(tmp_path, monkeypatch):
    for module in (cached_pack, lazy_model):
        monkeypatch.setattr(module, "_MAX_BYTES_IN_MEMORY", 2**20)
    driver = EngineDriver(tmp_path, RELU)
    width, count = 25_000, 100
    driver.send(zipped({f"{n}.npy": npy(np.full((1, width), -1 - n, "f4")) for n in range(count)}))
    tracemalloc.start()
    try:
        check = driver.gate()["golden_quality"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "all zeros" in check.message
    assert peak < count * width * 4 / 2  # half of the expected outputs alone
