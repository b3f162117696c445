import base64
import io
import pickle

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from onnxgate.domain.errors import Problem
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.files import as_bytes, npy, npz, tarred, zipped

X = np.array([[1.5, -2.0, 3.0]], np.float32)
OTHER = np.array([[4.0, 5.0, -6.25]], np.float32)
NEGATE = parse("(float[N,3] x) => (float[N,3] y) { y = Neg(x) }")
ADD = parse("(int64[N] a, int64[N] b) => (int64[N] sum) { sum = Add(a, b) }")


def polygraphy(array):
    return {"array": base64.b64encode(npy(array)).decode(), "polygraphy_class": "ndarray"}


def kserve(array, **changes):
    tensor = {"name": "x", "shape": list(array.shape), "datatype": "FP32"}
    return {"inputs": [tensor | {"data": array.ravel().tolist()} | changes]}


def as_csv(array):
    return "a,b,c\n" + ",".join(map(str, array[0].tolist()))


FORMATS = {
    "npz": ("case.npz", lambda x: npz({"x": x})),
    "npy": ("case.npy", npy),
    "json": ("case.json", lambda x: {"cases": [{"inputs": {"x": x.tolist()}}]}),
    "json list": ("case.json", lambda x: [{"inputs": {"x": x.tolist()}}]),
    "kserve": ("request.json", kserve),
    "kserve nested": ("request.json", lambda x: [kserve(x, data=x.tolist())]),
    "polygraphy": ("inputs.json", lambda x: [{"x": polygraphy(x)}]),
    "csv": ("CASES.CSV", as_csv),
    "test data": ("data.zip", lambda x: zipped({"input_0.pb": numpy_helper.from_array(x)})),
}
WRAPPINGS = {
    "bare": lambda name, content: content,
    "zip": lambda name, content: zipped({name: content}),
    "folder from a Mac": lambda name, content: tarred(
        {
            f"my goldens/{name}": content,
            f"my goldens/._{name}": b"\0\5\26\7",
            f"__MACOSX/my goldens/._{name}": b"\0\5\26\7",
            "my goldens/.DS_Store": b"\0",
        }
    ),
}


@pytest.fixture
def driver(tmp_path):
    return EngineDriver(tmp_path, NEGATE)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("format_", FORMATS)
def test_each_format_is_read_and_sending_it_again_changes_nothing(driver, format_, wrapping):
    name, write = FORMATS[format_]
    upload, other = (WRAPPINGS[wrapping](name, write(x)) for x in (X, OTHER))

    driver.send(upload)
    (case,) = driver.cases()
    np.testing.assert_array_equal(case.inputs["x"], X, strict=True)
    np.testing.assert_array_equal(case.outputs["y"], -X, strict=True)

    for mode in ("first", "append", "replace"):
        assert driver.send(upload, mode).extents is None
    assert driver.send(npz({"x": X})).extents is None
    with pytest.raises(Problem, match="Use `append`"):
        driver.send(other)
    assert driver.send(other, "append").summary.cases == 2
    assert len({case.name for case in driver.cases()}) == 2


def test_a_mixed_folder_is_read_in_natural_order_and_says_what_it_ignored(driver):
    files = {
        "all/cat/10.npz": npz({"x": X}),
        "all/cat/9.npz": npz({"x": X + 1}),
        "all/dog/9.npy": npy(X + 2),
        "all/pair/x.npy": npy(X + 3),
        "all/pair/y.npy": npy(OTHER),
        "all/table.csv": as_csv(X + 4),
        "all/README.md": "Goldens",
        "all/settings.json": {"seed": 1},
    }
    notes = driver.send(tarred(files)).summary.notes

    cases = driver.cases()
    assert [case.name for case in cases] == ["cat/9", "cat/10", "dog/9", "pair", "table/row_1"]
    assert [case.inputs["x"][0, 0] for case in cases] == [2.5, 1.5, 3.5, 4.5, 5.5]
    np.testing.assert_array_equal(cases[3].outputs["y"], OTHER)
    assert "Not read as goldens: `README.md`, `settings.json`." in notes


def test_npz_keys_may_be_paths(tmp_path):
    model = parse('(float[3] "/in/x") => (float[3] "../y") { "../y" = Neg("/in/x") }')
    driver = EngineDriver(tmp_path, model)
    driver.send(npz({"/in/x": X[0], "../y": OTHER[0], "labels/../y": np.array(2)}))
    (case,) = driver.cases()
    assert (case.outputs["../y"].tolist(), case.labels["../y"]) == (OTHER[0].tolist(), 2)


def test_kserve_outputs_with_data_are_expected_and_others_only_requested(driver):
    response = kserve(OTHER, name="y")["inputs"]
    driver.send(
        [
            kserve(X) | {"id": "street", "outputs": response},
            kserve(OTHER) | {"outputs": [{"name": "y"}]},
        ]
    )
    supplied, recorded = driver.cases()
    assert (supplied.name, supplied.recorded, recorded.recorded) == ("street", {}, {"y": 1})
    np.testing.assert_array_equal(supplied.outputs["y"], OTHER)


def test_wider_types_are_converted_and_noted(tmp_path, driver):
    notes = driver.send(npy(np.asfortranarray(np.r_[X, OTHER], ">f8"))).summary.notes
    assert notes == ["Input `x` was converted from float64 to float32."]
    np.testing.assert_array_equal(driver.cases()[0].inputs["x"], np.r_[X, OTHER], strict=True)

    adder = EngineDriver(tmp_path, ADD)
    notes = adder.send(npz({"a": np.array([1], np.int32), "b": np.array([2])})).summary.notes
    assert notes == ["Input `a` was converted from int32 to int64."]


def test_written_numbers_keep_large_integers_and_round_into_floats(tmp_path, driver):
    adder = EngineDriver(tmp_path, ADD)
    adder.send({"cases": [{"inputs": {"a": [2**62 + 1, 3.0], "b": [1, 1]}}]})
    assert adder.cases()[0].outputs["sum"].tolist() == [2**62 + 2, 4]

    driver.send({"cases": [{"inputs": {"x": [[2**24 + 1, 0, 10**30]]}}]})
    assert driver.cases()[0].inputs["x"].tolist() == [[2**24, 0, np.float32(1e30)]]


def test_bfloat16_comes_back_from_the_raw_bytes_that_numpy_saves(tmp_path):
    model = parse("(bfloat16[3] x) => (float[3] y) { y = Cast<to=1>(x) }")
    driver = EngineDriver(tmp_path, model)
    driver.send(npy((X[0].view(np.uint32) >> 16).astype(np.uint16).view("V2")))
    np.testing.assert_array_equal(driver.cases()[0].outputs["y"], X[0])


def huge_npy():
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**11, 3)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def tensor_files(**files):
    return zipped({f"test_data_set_0/{name}.pb": content for name, content in files.items()})


X_FILE = numpy_helper.from_array(X, "x").SerializeToString()
ELSEWHERE = TensorProto(name="x", data_type=1, dims=[1, 3], data_location=TensorProto.EXTERNAL)
BAD_GOLDENS = {
    "empty": (b"", "is empty"),
    "pickle": (pickle.dumps({"x": X}), "pickle, which is never loaded"),
    "object npz": (npz({"x": np.array([{}], object)}), "`x` .* pickles are never loaded"),
    "object npy": (npy(np.array([{}], object)), "pickles are never loaded"),
    "torch tensor": ([{"x": {"tensor": "", "polygraphy_class": "Tensor"}}], "never loaded"),
    "polygraphy results": ({"lst": [], "polygraphy_class": "RunResults"}, "--save-inputs"),
    "bad base64": ([{"x": polygraphy(X) | {"array": "k05"}}], "`x` .* not an array in base64"),
    "a model": (NEGATE.SerializeToString(), "no known format"),
    "a web page": ("<!DOCTYPE html><html>", "an HTML page"),
    "a spreadsheet": (zipped({"[Content_Types].xml": "<a/>"}), "Save the sheet as CSV"),
    "no case in archive": (zipped({"notes.txt": "hello"}), "no golden case.*notes.txt"),
    "no case in json": ({"cases": []}, "holds no case"),
    "other json": ({"instances": [[1, 2, 3]]}, "none of these"),
    "endless archives": (
        zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({})})})}),
        "Unpack",
    ),
    "path outside": (zipped({"../a.npz": npz({"x": X})}), "leaves the archive"),
    "wrong name": (npz({"xs": X}), "`xs`, which is not an input or output.*Did you mean `x`"),
    "wrong name with slash": (npz({"net/xs": X}), "`net/xs`, which is not an input"),
    "unnamed": (npz({"arr_0": X}), "Name the arrays"),
    "output taken for input": (
        tarred({"in.npy": npy(X), "output.npy": npy(X)}),
        "`in`, which is not",
    ),
    "no input": (npz({"y": X}), "lacks the input `x`"),
    "no batch": (npy(X[0]), r"shape \[3\], and the model takes \[N, 3\]. It may lack a batch"),
    "output shape": (npz({"x": X, "y": X[0]}), r"`y` .* shape \[3\], and the model gives \[1, 3\]"),
    "overflow": (npy(X.astype(float) * 1e40), "which float32 cannot hold"),
    "lossy integer": (npy(np.array([[2**24 + 1, 0, 0]])), "16777217, which float32 cannot hold"),
    "dates": (npy(np.zeros((1, 3), "M8[s]")), "which ONNX lacks"),
    "ragged": ([{"inputs": {"x": [[1, 2, 3], [1]]}}], "rows of different lengths"),
    "null": ([{"inputs": {"x": [[1, 2, None]]}}], "holds null"),
    "quoted numbers": ([{"inputs": {"x": [["1", "2", "3"]]}}], "without quotes"),
    "misspelled key": ([{"inputs": {"x": X.tolist()}, "output": {}}], "Did you mean `outputs`"),
    "NaN label": (npz({"x": X, "labels": np.array([np.nan])}), "labels .* hold NaN"),
    "half a character": ([{"name": "\ud83d", "inputs": {"x": X.tolist()}}], "lone surrogate"),
    "NaN recorded": (npy(X * np.nan), "`y` holds NaN .* not recorded"),
    "kserve count": (kserve(X, data=[1, 2]), r"shape \[1, 3\], and data of the shape \[2\]"),
    "kserve datatype": (kserve(X, datatype="FLOAT"), "`FLOAT`, not one of"),
    "kserve shape": (kserve(X, shape=[-1, 3]), "not a list of sizes"),
    "kserve binary": (
        {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1]}]},
        "lacks `data`",
    ),
    "cut-off npy": (npy(X)[:-1], "11 of its 12 bytes"),
    "npy that claims a terabyte": (huge_npy(), "is cut off"),
    "cut-off npz": (npz({"x": X})[:-30], "cut off"),
    "cut-off json": ('{"cases": [{"inputs": {"x": [[1, 2', "cut off"),
    "cut-off pb": (tensor_files(input_0=X_FILE[:-2]), "input_0.pb` is cut off"),
    "empty pb": (tensor_files(input_0=b""), "input_0.pb` is cut off or is not a valid tensor"),
    "pb that points elsewhere": (tensor_files(input_0=ELSEWHERE), "in another file"),
    "pb too many": (tensor_files(input_0=X_FILE, input_1=numpy_helper.from_array(X)), "has only 1"),
}


@pytest.mark.parametrize("kind", BAD_GOLDENS)
def test_a_bad_golden_file_is_refused_with_its_cause(driver, kind):
    upload, message = BAD_GOLDENS[kind]
    with pytest.raises(Problem, match=message) as refusal:
        driver.send(upload)
    assert 400 <= refusal.value.status < 500


@pytest.mark.parametrize(
    ("a", "message"),
    [
        (np.array([1.5]), "1.5, which int64 cannot hold"),
        (np.array([np.nan]), "nan, which int64 cannot hold"),
        (np.array([2**63], np.uint64), "9223372036854775808, which int64 cannot hold"),
        ([1.5], "1.5, which is not an integer"),
        ([1e17], "last digits are lost"),
        ([2**64], "too large"),
    ],
)
def test_a_lossy_integer_conversion_is_refused(tmp_path, a, message):
    feed = {"a": a, "b": [1]}
    with pytest.raises(Problem, match=f"Input `a` .*{message}"):
        EngineDriver(tmp_path, ADD).send([{"inputs": feed}] if isinstance(a, list) else npz(feed))


def test_a_bare_array_is_not_guessed_onto_one_of_several_inputs(tmp_path):
    with pytest.raises(Problem, match="the model takes `a`, `b`"):
        EngineDriver(tmp_path, ADD).send(npy(np.array([1])))


@pytest.mark.parametrize("format_", FORMATS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, format_):
    data = as_bytes(FORMATS[format_][1](X))
    random = np.random.default_rng(0)
    refused = 0
    for place in random.integers(0, len(data), 40):
        changed = data[:place] + random.bytes(1) + data[place + 1 :]
        for damaged in (data[:place], changed):
            try:
                EngineDriver(tmp_path, NEGATE).send(damaged)
            except Problem as refusal:
                refused += 400 <= refusal.status < 500
    assert refused >= 40
