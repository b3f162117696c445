import io
import zipfile

import numpy as np
import pytest
from onnx import numpy_helper

from onnxgate.domain.errors import Problem
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack, write_pack
from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver
from tests.support.files import npz, tarred, zipped
from tests.support.real_models import REAL_MODELS


def scaler(factor=2):
    text = "(float[N] x, float[1] factor) => (float[N] y) { y = Mul(x, factor) }"
    return parse(text, weights={"factor": floats([factor])})


CASES = [
    {"name": "plain/één", "inputs": {"x": [1, 2]}, "labels": [0, 1]},
    {"name": "tuned", "inputs": {"x": [3], "factor": [10]}, "labels": {"y": ["high"]}},
]


@pytest.fixture
def driver(tmp_path):
    driver = EngineDriver(tmp_path, scaler())
    driver.send(CASES)
    return driver


def unpacked(pack):
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        return {f"download/{name}": archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    "wrap", [bytes, lambda pack: tarred(unpacked(pack))], ids=["zip", "folder"]
)
def test_a_downloaded_revision_keeps_everything_when_it_is_uploaded_again(tmp_path, driver, wrap):
    driver.send(None, "append")
    upload = wrap(driver.download())
    for mode in ("first", "append", "replace"):
        assert driver.send(upload, mode).extents is None

    other = EngineDriver(tmp_path, scaler(3))
    summary = other.send(upload).summary
    plain, tuned, *generated = other.cases()
    assert (plain.name, plain.labels["*"].tolist(), plain.generated) == ("plain/één", [0, 1], False)
    assert (tuned.inputs["factor"].tolist(), tuned.labels["y"].tolist()) == ([10], ["high"])
    assert [case.generated for case in generated] == [True] * 8
    assert (summary.generated_cases, summary.recorded_from, summary.notes) == (8, [], [])
    assert other.gate()["regression"].outcome == "fail"  # the outputs are the first model's


@pytest.mark.slow
def test_a_downloaded_revision_with_maps_is_uploaded_again(tmp_path):
    driver = EngineDriver(tmp_path, REAL_MODELS["iris"].path())
    driver.send(npz(REAL_MODELS["iris"].feed()))
    assert driver.send(driver.download(), "replace").extents is None


def test_a_download_that_lost_a_file_is_refused(driver):
    files = unpacked(driver.download())
    del files["download/test_data_set_1/output_0.pb"]
    with pytest.raises(Problem, match=r"lists `output_0\.pb`, which is missing"):
        driver.send(zipped(files), "replace")


def test_the_same_cases_change_nothing_when_sent_to_a_renamed_version(driver):
    renamed = driver.edit({"op": "standardize_names"})
    for mode in ("first", "append"):
        assert driver.send(CASES, mode, renamed).extents is None
        assert driver.send(driver.download(), mode, renamed).extents is None


def test_the_same_inputs_judge_a_new_upload_by_the_stored_outputs(driver):
    retrained = driver.upload(scaler(3))
    assert driver.send(CASES, version=retrained).extents is None
    assert "the worst is 6 against 4" in driver.gate(retrained)["regression"].message


@pytest.mark.parametrize("expected", [{"outputs": {"y": [0, 0]}}, {"labels": [1, 1]}])
def test_a_case_that_contradicts_a_stored_one_is_not_appended(driver, expected):
    with pytest.raises(Problem, match="has the inputs of a stored case"):
        driver.send([CASES[0] | expected], "append")


def test_rerecording_keeps_inputs_and_labels_and_reports_how_far_outputs_moved(driver):
    assert driver.send(None, "rerecord").extents is None
    built = driver.send(None, "rerecord", driver.upload(scaler(2.25)))
    plain, tuned = driver.cases()
    assert (built.moved, built.summary.recorded_from) == ({"y": 0.5}, [2])
    assert (plain.outputs["y"].tolist(), tuned.outputs["y"].tolist()) == ([2.25, 4.5], [30])
    assert plain.labels["*"].tolist() == [0, 1]


def test_a_tensor_file_is_not_read_as_an_empty_sequence(tmp_path):
    model = parse("(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }")
    tensor = numpy_helper.from_array(floats([1, 2]))
    with pytest.raises(Problem, match=r"output_0\.pb` is cut off or is not a valid sequence"):
        EngineDriver(tmp_path, model).send(zipped({"input_0.pb": tensor, "output_0.pb": tensor}))


def test_every_kind_of_value_survives_storage(tmp_path):
    values = {
        "scalar": np.array(2**63 - 1),
        "empty": np.zeros((0, 3), np.float16),
        "text": np.array([["", "a\0b", "長"]], object),
        "nothing": None,
        "no items": [],
        "nested": [[floats([1])], []],
        "maps": [{"cat": floats(0.5)}, {}],
        "map": {-3: floats(1), 7: floats(2)},
    }
    (case,) = read_pack(Content.of(write_pack([GoldenCase("all", values)], tmp_path)))
    assert repr(case.inputs) == repr(values)
