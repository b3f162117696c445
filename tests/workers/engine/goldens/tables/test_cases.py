"""Tables from Parquet and from DataFrames, and large ones as blocks of rows."""

import io
import subprocess
import sys
import zipfile
from contextlib import closing
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from onnxgate.client.cases import cases_source
from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Policy
from onnxgate.settings import Settings
from onnxgate_workers.engine.goldens.pack import one_by_one
from onnxgate_workers.engine.goldens.tables import cases as table_cases
from onnxgate_workers.sandbox import Sandbox
from tests.support import ROOT
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.files import npz, zipped
from tests.support.in_process import InProcessRegistry
from tests.support.models import checks_of

pytestmark = pytest.mark.slow

ROWS = 150
MATRIX = parse("(float[N,2] x) => (float[N,2] scores) { scores = Neg(x) }")
ZIPMAP = parse("""(float[N,2] x) => (seq(map(int64, float)) scores)
    { scores = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1]>(x) }""")
ZIPMAP.opset_import.add(domain="ai.onnx.ml", version=3)


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": random.normal(size=ROWS),
            "income": random.integers(2**24, 2**26, ROWS),
            "region": pd.Categorical(random.choice(["north", "island"], ROWS)),
            "label": np.where(np.arange(ROWS) % 10 == 3, np.nan, random.integers(0, 2, ROWS)),
        }
    )


def rows_of(driver):
    return list(one_by_one(driver.cases()))


def test_a_table_is_stored_as_columns_with_its_labels_and_slices(tmp_path, frame):
    driver = EngineDriver(tmp_path, MATRIX)
    summary = driver.send(frame.sample(frac=1).sort_index().to_parquet(index=True)).summary
    [block] = driver.cases()
    labels, labelled = block.labels_for("scores")

    features = frame[["age", "income"]].to_numpy(np.float32)
    np.testing.assert_array_equal(block.inputs["x"], features, strict=True)
    np.testing.assert_array_equal(block.outputs["scores"], -features, strict=True)
    assert dict(zip(labelled, labels, strict=True)) == frame.label.dropna().to_dict()
    assert block.slice_names() == ["region", "age", "income"]
    assert block.slice_values("region").tolist() == frame.region.tolist()
    assert (summary.cases, summary.labelled_cases) == (150, 135)


@pytest.mark.parametrize("model", [MATRIX, ZIPMAP], ids=["tensor", "ZipMap"])
@pytest.mark.parametrize("stored_by_row", [False, True], ids=["block", "a case per row"])
def test_the_same_rows_are_the_same_cases_in_every_form(
    tmp_path, frame, monkeypatch, model, stored_by_row
):
    driver = EngineDriver(tmp_path, model)
    with monkeypatch.context() as patch:
        patch.setattr(table_cases, "MIN_BLOCK_ROWS", ROWS + stored_by_row)
        driver.send(frame.to_csv())
    assert len(driver.cases()) == (ROWS if stored_by_row else 1)

    german = frame.to_csv(sep=";", decimal=",", index=False)
    for upload in (frame.to_parquet(), german, driver.download()):
        for mode in ("first", "append", "replace"):
            built = driver.send(upload, mode)
            assert (built.extents, built.summary.notes) == (None, [])
    for part in (frame[::-1], frame[:7], frame.drop(columns=["label", "region"])):
        assert driver.send(part.to_parquet()).extents is None


def test_rows_that_the_release_stored_with_labels_of_two_types_are_the_same_cases(tmp_path):
    labels = [row // 2 if row % 2 == 0 else row / 2 for row in range(ROWS)]
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(
        [
            {"name": f"row_{row + 1}", "inputs": {"x": [[row, 1]]}, "labels": [label]}
            for row, label in enumerate(labels)
        ]
    )
    table = "a,b,label\n" + "".join(f"{row},1,{label}\n" for row, label in enumerate(labels))
    assert [driver.send(table, mode).extents for mode in ("first", "replace")] == [None, None]


def test_only_new_rows_are_appended_and_a_changed_row_is_named(tmp_path, frame):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(frame[:120].to_parquet())
    with pytest.raises(Problem, match="case `row_121` is not among them"):
        driver.send(frame.to_parquet())
    driver.send(frame[10:].to_parquet(), "append")

    rows = rows_of(driver)
    assert [row.inputs["x"][0, 0] for row in rows] == frame.age.astype("float32").tolist()
    assert len({row.name for row in rows}) == ROWS
    frame.loc[41, "label"] = 1 - frame.label[41]
    with pytest.raises(Problem, match="`row_42` has the inputs of a stored case"):
        driver.send(frame.to_parquet(), "append")


def test_a_new_column_to_slice_by_is_noted_and_stored_by_replacing(tmp_path, frame):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(frame.drop(columns="region").set_axis(["x_0", "x_1", "label"], axis=1).to_csv())
    [note] = driver.send(frame.to_csv()).summary.notes
    assert "lack the column `region`" in note

    by_age = Policy(tolerances={"scores": {"min_accuracy": 0.1, "slices": ["age"]}})
    assert driver.send(frame.drop(columns="region").to_csv(), "replace").extents is None
    assert driver.send(frame.drop(columns="region").to_csv(), "replace", policy=by_age).extents
    assert driver.send(frame.to_csv(), "replace").extents


def test_a_downloaded_block_keeps_everything_and_a_changed_one_is_refused(tmp_path, frame):
    driver, other = EngineDriver(tmp_path, ZIPMAP), EngineDriver(tmp_path, ZIPMAP)
    driver.send(frame.to_parquet())
    other.send(driver.download())
    [ours], [theirs] = driver.cases(), other.cases()
    assert repr(vars(ours) | {"recorded": {}}) == repr(vars(theirs))

    with zipfile.ZipFile(io.BytesIO(driver.download())) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = "test_data_set_0/case.json"
    for old, new in ((b'"row_7",', b""), (b'"0":[0,1]', b'"0":[0,2]')):
        with pytest.raises(Problem, match=r"case\.json|output_0\.pb"):
            other.send(zipped(files | {manifest: files[manifest].replace(old, new)}), "replace")


def test_a_block_is_recorded_again_and_a_row_that_gives_nan_is_named(tmp_path, frame):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(frame.assign(income=1).to_parquet())
    flipped = driver.upload(parse("(float[N,2] x) => (float[N,2] scores) { scores = Abs(x) }"))
    moved = driver.send(None, "rerecord", flipped).moved
    assert moved == {"scores": pytest.approx(2 * frame.age.max())}

    frame.loc[77, "age"] = np.nan
    with pytest.raises(Problem, match="holds NaN in case `row_78`"):
        driver.send(frame.to_parquet(), "replace")


def test_columns_match_the_names_that_an_exporter_gave_them(tmp_path, frame):
    model = parse("""(float[N,1] monthly_income, float[N,1] _2nd_car, float[N,1] debt____)
        => (float[N,1] y) { y = Sum(monthly_income, _2nd_car, debt____) }""")
    driver = EngineDriver(tmp_path, model)
    driver.send("2nd car,debt ($),monthly income\n1,20,300\n")
    [case] = driver.cases()
    assert [value.item() for value in case.inputs.values()] == [300, 1, 20]
    assert case.slice_values("monthly income").tolist() == ["300"]


def test_a_numeric_column_can_be_marked_as_a_slice(tmp_path):
    driver = EngineDriver(tmp_path, MATRIX)
    with pytest.raises(Problem, match="a column to slice by `slices/NAME`"):
        driver.send("a,b,store\n1,2,7\n")
    driver.send("a,b,slices/store\n1,2,7.0\n")
    assert driver.cases()[0].slice_values("store").tolist() == ["7"]


def test_a_column_of_lists_is_a_tensor(tmp_path):
    model = parse("(int64[N,T] ids) => (int64[N,T] y) { y = Neg(ids) }")
    driver, ids = EngineDriver(tmp_path, model), np.arange(3 * ROWS).reshape(ROWS, 3)
    extras = {"day": pd.Timestamp("2024-02-29").date(), "tags": [["a"]] * ROWS}
    notes = driver.send(pd.DataFrame({"ids": list(ids), **extras}).to_parquet()).summary.notes
    [block] = driver.cases()
    np.testing.assert_array_equal(block.inputs["ids"], ids, strict=True)
    assert set(block.slice_values("day")) == {"2024-02-29"}
    assert "`tags`" in notes[-1] and "left out" in notes[-1]
    with pytest.raises(Problem, match=r"`ids` .* differ in length"):
        driver.send(pd.DataFrame({"ids": [[1], [1, 2]]}).to_parquet(), "replace")


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data[:4] + b"\x15" * 60 + data[64:]],
    ids=["cut off", "overwritten"],
)
def test_a_damaged_parquet_file_gets_a_message(tmp_path, frame, damage):
    with pytest.raises(Problem, match="Read as Parquet, the golden file is damaged"):
        EngineDriver(tmp_path, MATRIX).send(damage(frame.to_parquet()))


def test_npz_and_json_cases_hold_slices(tmp_path):
    driver, x = EngineDriver(tmp_path, MATRIX), np.float32([[1, 2], [3, 4]])
    driver.send(npz({"x": x, "slices/region": np.array([["a"], ["b"]]), "slices/year": 2024}))
    driver.send(
        [{"inputs": {"x": [[5, 6]]}, "slices": {"region": "c"}, "slices/year": [7]}], "append"
    )
    found = [[c.slice_values(n).tolist() for n in ("region", "year")] for c in driver.cases()]
    assert found == [[["a", "b"], "2024"], ["c", ["7"]]]
    with pytest.raises(Problem, match=r"slice `region` .* has the shape \[3\]"):
        driver.send(npz({"x": x, "slices/region": np.arange(3)}), "replace")


def test_an_npz_of_a_dataframes_strings_names_the_fix(tmp_path, frame):
    driver = EngineDriver(tmp_path, parse("(string[N,1] s) => (string[N,1] y) { y = Identity(s) }"))
    with pytest.raises(Problem, match=r"df\[\[column\]\]\.to_numpy\(dtype=str\)"):
        driver.send(npz({"s": frame[["region"]].to_numpy()}))
    assert driver.send(npz({"s": frame[["region"]].to_numpy(dtype=str)})).extents


def test_the_client_sends_a_dataframe_with_or_without_pyarrow(inproc, samples, frame, monkeypatch):
    client, model = inproc.client(), samples.save(deepcopy(MATRIX))
    frame = frame.set_axis(range(500, 500 + ROWS)).rename_axis("customer")
    job = client.push("m", model, goldens=frame)
    assert f"{ROWS} cases" in checks_of(client, job)["regression"].message

    def no_engine(self):
        raise ImportError("Unable to find a usable engine")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", no_engine)
    assert client.add_goldens("m", 1, frame, replace=True).result["goldens"]["changed"] is False
    monkeypatch.undo()
    with pytest.raises(Problem, match="cannot be written as Parquet"):
        cases_source(frame.assign(mixed=[1, "a"] * (ROWS // 2)))


def test_a_table_is_read_within_a_small_memory_limit(tmp_path, samples, frame):
    with (
        closing(Sandbox(Settings(job_memory_bytes="512MiB"))) as sandbox,
        InProcessRegistry(tmp_path, sandbox) as inproc,
    ):
        job = inproc.client().push("m", samples.save(deepcopy(MATRIX)), goldens=frame)
    assert job.verdict == "passed"


def test_the_engine_imports_pyarrow_only_for_a_table_and_never_pandas(tmp_path, frame):
    (tmp_path / "1").write_bytes(frame.to_parquet())
    (tmp_path / "2").write_text(frame.to_csv(sep=";", decimal=","))
    script = """if True:
        import pathlib, sys
        from tests.support.cases import parse
        from tests.support.engine import EngineDriver
        folder = pathlib.Path(sys.argv[1])
        driver = EngineDriver(folder, parse("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }"))
        assert "pyarrow" not in sys.modules
        for name in "12":
            driver.send((folder / name).read_bytes())
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)
