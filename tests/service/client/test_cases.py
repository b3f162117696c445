"""Cases in memory become files that numpy and pandas read back."""

import io
import zipfile

import numpy as np
import pytest

from onnxgate.client.cases import cases_source
from onnxgate.domain.errors import Problem


def sent(cases):
    source = cases_source(cases)
    return io.BytesIO(b"".join(source.blocks(0, source.size)))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.arange(6, dtype=np.float16).reshape(2, 3).T, np.float16([[0, 3], [1, 4], [2, 5]])),
        (np.float32(1.5), np.array(1.5, np.float32)),
        (np.array([["Köln"], [""]], object), np.array([["Köln"], [""]])),
        ([[1, 2**62]], np.array([[1, 2**62]])),
        ([np.float64(0.5), 2], np.array([0.5, 2])),
        ([np.arange(2), np.arange(2)], np.array([[0, 1], [0, 1]])),
        ([True, False], np.array([True, False])),
        ("island", np.array("island")),
    ],
)
def test_a_dict_of_arrays_or_lists_is_an_npz(value, expected):
    np.testing.assert_array_equal(np.load(sent({"x": value}))["x"], expected, strict=True)


def test_a_list_is_a_case_for_each_dict_and_may_group_its_values_as_json_does():
    grouped = {"inputs": {"x": [2]}, "labels": [1], "slices": {"region": "north"}}
    with zipfile.ZipFile(sent([{"x": [1]}, grouped])) as archive:
        first, second = (np.load(io.BytesIO(archive.read(name))) for name in archive.namelist())
    assert (list(first), list(second)) == (["x"], ["x", "labels", "slices/region"])


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (np.zeros(3), "This ndarray is none of those"),
        ([], "This list is none of those"),
        ({}, "A case is empty"),
        ({"x": [[1], [1, 2]]}, "`x` holds list.*rows of one length"),
        ({"x": np.array(["a", None], object)}, "`x` holds NoneType and str"),
    ],
)
def test_what_is_no_case_is_refused_by_name(cases, message):
    with pytest.raises(Problem, match=message):
        cases_source(cases)
