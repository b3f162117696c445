"""A table's outputs and verdict are those of running it row by row, batched or not."""

import numpy as np
import onnx
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

from onnxgate_workers.engine.calls import WorkerConfig, Workspace
from onnxgate_workers.engine.goldens.pack import one_by_one
from onnxgate_workers.engine.goldens.tables import cases as table_cases
from onnxgate_workers.engine.runtime import Runner
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.models import run

pytestmark = pytest.mark.slow

ROWS = 300
X = np.random.default_rng(0).normal(size=(ROWS, 8)).astype(np.float32)
WEIGHT = np.random.default_rng(1).normal(size=(8, 8)).astype(np.float32)
TABLE = "a,b,c,d,e,f,g,h\n" + "".join(",".join(map(str, row)) + "\n" for row in X)
DYNAMIC = "(float[N,8] x) => (float[N,8] y)"
MODELS = {
    "batches": DYNAMIC + "{ y = MatMul(x, w) }",
    "a fixed batch": "(float[1,8] x) => (float[1,8] y) { y = MatMul(x, w) }",
    "mixes samples": DYNAMIC + "{ m = ReduceMean<axes=[0]>(x) h = MatMul(x, w) y = Sub(h, m) }",
    "merges samples": "(float[N,8] x) => (float[1,M] y){ h = MatMul(x, w) y = Flatten<axis=0>(h) }",
    "dynamic quantization": DYNAMIC
    + "{ q, s, z = DynamicQuantizeLinear(x) h = DequantizeLinear(q, s, z) y = MatMul(h, w) }",
    "random": DYNAMIC + "{ r = RandomNormalLike(x) h = MatMul(x, w) y = Add(h, r) }",
    "no batch in the output": "(float[N,8] x) => (float[8] y)"
    "{ h = MatMul(x, w) y = ReduceMax<axes=[0], keepdims=0>(h) }",
}


def model(name, weight=WEIGHT):
    return parse(MODELS[name], weights={"w": weight})


@pytest.mark.parametrize("name", MODELS)
def test_recorded_outputs_are_those_of_each_row_alone(tmp_path, name):
    onnx.save(model(name), path := tmp_path / "model.onnx")
    driver = EngineDriver(tmp_path, path)
    driver.send(TABLE)
    recorded = [case.outputs["y"] for case in one_by_one(driver.cases())]
    alone = [run(path, {"x": X[row : row + 1]})["y"] for row in range(ROWS)]
    np.testing.assert_array_equal(recorded, alone, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_verdict_and_its_figures_are_those_of_a_case_per_row(tmp_path, monkeypatch, name):
    def findings(min_block_rows):
        monkeypatch.setattr(table_cases, "MIN_BLOCK_ROWS", min_block_rows)
        driver = EngineDriver(tmp_path, model(name))
        driver.send(TABLE)
        drifted = driver.upload(model(name, WEIGHT + np.float32(1e-5)))
        exact = driver.gate(tolerances={"y": {"rtol": 0, "atol": 0}})["regression"]
        checks = exact, driver.gate(drifted, {"y": {"rtol": 0, "atol": 5e-5}})["regression"]
        figures = [check.details["outputs"]["y"] for check in checks]
        return [c.outcome for c in checks], [(f["cases"], f["outside"]) for f in figures]

    as_block = findings(ROWS)
    assert as_block[0] == ["pass", "fail"]
    assert as_block == findings(ROWS + 1)


def test_a_model_that_batches_is_not_run_row_by_row(tmp_path, monkeypatch):
    driver, sizes, run_raw = EngineDriver(tmp_path, model("batches")), [], Runner.run_raw
    driver.send(TABLE)

    def counting(runner, feed, *options):
        sizes.append(len(feed["x"]))
        return run_raw(runner, feed, *options)

    monkeypatch.setattr(Runner, "run_raw", counting)
    assert driver.gate()["regression"].outcome == "pass"
    assert ROWS in sizes and len(sizes) < ROWS / 2


@pytest.mark.parametrize("trees", [30, 100])
def test_a_forest_is_recorded_in_batches_with_the_values_of_each_row_alone(
    tmp_path, monkeypatch, trees
):
    forest = RandomForestRegressor(trees, max_depth=4, random_state=0).fit(X, X.sum(axis=1))
    onnx.save(to_onnx(forest, X[:1]), path := tmp_path / "forest.onnx")
    driver, runs, run_raw = EngineDriver(tmp_path, path), [], Runner.run_raw
    driver.workspace = Workspace(tmp_path, WorkerConfig(threads=2))
    monkeypatch.setattr(Runner, "run_raw", lambda *given: runs.append(1) or run_raw(*given))
    driver.send(TABLE)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    alone = [session.run(None, {"X": row[None]})[0] for row in X]
    recorded = [case.outputs["variable"] for case in one_by_one(driver.cases())]
    np.testing.assert_array_equal(recorded, alone, strict=True)
    assert len(runs) < ROWS / 2


def test_a_row_that_the_model_cannot_run_is_named(tmp_path):
    lookup = "(int64[N] id_) => (float[N,8] y) { y = Gather(w, id_) }"
    driver = EngineDriver(tmp_path, parse(lookup, weights={"w": WEIGHT}))
    driver.send("id_\n" + "1\n" * 200 + "7\n" + "2\n" * 50)
    shrunk = driver.upload(parse(lookup, weights={"w": WEIGHT[:7]}))
    assert "cannot run case `row_201`" in driver.gate(shrunk)["regression"].message


def test_an_edit_is_proved_bit_for_bit_on_a_table(tmp_path):
    driver = EngineDriver(tmp_path, model("batches"))
    driver.send(TABLE)
    renamed = driver.edit({"op": "standardize_names"})
    checks = driver.gate(renamed, {"*": {"rtol": 0, "atol": 0}}, is_edit=True)
    assert (checks["regression"].outcome, checks["equivalence"].outcome) == ("pass", "pass")
