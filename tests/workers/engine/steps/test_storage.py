import hashlib
import os

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, set_external_data

from tests.support.cases import X, parse

WIDE = np.random.default_rng(0).standard_normal((2, 3, 4096), np.float32)
HEADS = "(float[2,3] x) => (float[2,4096] a, float[2,4096] b) { a = MatMul(x, u) b = MatMul(x, v) }"


@pytest.fixture
def heads(upload):
    return upload(HEADS, {"x": X}, weights={"u": WIDE[0], "v": WIDE[1]})


def test_typed_lists_become_raw_bytes_and_floats_are_not_copied(upload):
    model = parse(HEADS)
    steps = np.arange(-600, 600)
    model.graph.initializer.extend(
        [
            helper.make_tensor("u", TensorProto.FLOAT, [3, 4096], WIDE[0]),
            helper.make_tensor("v", TensorProto.FLOAT, [3, 4096], WIDE[1]),
            helper.make_tensor("steps", TensorProto.INT64, [1200], steps),
            helper.make_tensor("small", TensorProto.FLOAT16, [1], [1.5]),
        ]
    )
    child = upload(model, {"x": X}).edit({"op": "pack_raw_data"})
    expected = [array.tobytes() for array in (*WIDE, steps, np.float16(1.5))]
    assert [tensor.raw_data for tensor in child.proto.graph.initializer] == expected
    assert child.new_bytes < steps.nbytes + 1000
    assert child.verdict == "passed"


def test_weights_move_out_and_back_in_without_being_copied(heads):
    outside = heads.edit({"op": "externalize", "location": "weights.bin"})
    inside = outside.edit({"op": "internalize"})
    assert (outside.path.parent / "weights.bin").read_bytes() == WIDE.tobytes()
    assert inside.path.read_bytes() == heads.path.read_bytes()
    assert max(outside.new_bytes, inside.new_bytes) < 1000
    assert outside.verdict == inside.verdict == "passed"


def test_checksums_follow_a_data_file_that_grows(upload, tmp_path):
    model = parse(HEADS, weights={"u": WIDE[0], "v": WIDE[1]})
    (folder := tmp_path / "mixed").mkdir()
    (folder / "weights.bin").write_bytes(data := WIDE[0].tobytes())
    outside = model.graph.initializer[0]
    set_external_data(outside, "weights.bin", checksum=hashlib.sha1(data).hexdigest())
    outside.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())

    child = upload(folder / "model.onnx").edit({"op": "externalize", "location": "weights.bin"})

    first = onnx.load(child.path, load_external_data=False).graph.initializer[0]
    assert (child.path.parent / "weights.bin").read_bytes() == WIDE.tobytes()
    assert ExternalDataInfo(first).checksum == hashlib.sha1(WIDE.tobytes()).hexdigest()


def test_steps_that_undo_each_other_give_the_parent(heads):
    assert heads.edit({"op": "externalize"}, {"op": "internalize"}) is heads


def test_pruned_weights_leave_the_data_file(heads):
    outside = heads.edit({"op": "externalize"})
    child = outside.edit({"op": "remove_outputs", "names": ["a"]}, {"op": "prune"})
    assert_array_equal(numpy_helper.to_array(child.proto.graph.initializer[0]), WIDE[1])
    assert (child.path.parent / "model.onnx.data").stat().st_size == WIDE[1].nbytes


@pytest.fixture
def huge(upload, tmp_path):
    """3 GiB of weights, as a hole in a file."""
    model = parse("(float[1,3] x) => (float[a,b] y) { h = MatMul(x, w) y = Relu(h) }")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[3, 2**28])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="weights.bin")
    (tmp_path / "huge.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "weights.bin").touch()
    os.truncate(tmp_path / "weights.bin", 3 * 2**30)
    return upload(tmp_path / "huge.onnx")


def test_shapes_are_inferred_above_2_gb(huge):
    child = huge.edit({"op": "infer_shapes"})
    assert child.interface["y"] == f"float32[1, {2**28}]"
    assert child.new_bytes < 1000


def test_weights_that_protobuf_cannot_hold_stay_outside(huge):
    assert "2 GiB" in huge.refusal({"op": "internalize"})
