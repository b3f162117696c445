"""The scanner and the writer agree with the protobuf library."""

import random

import numpy as np
import pytest
from onnx import ModelProto, TensorProto, helper, numpy_helper

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import LocalExtent
from onnxgate.domain.formats import protobuf
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.walk import all_tensors

UNKNOWN_FIELD = protobuf.header(999, 3) + b"new"


def random_tensor(rng):
    dtype = rng.choice([np.float32, np.float64, np.int32, np.int64, np.uint64, np.float16])
    values = np.random.default_rng(rng.getrandbits(32)).uniform(0, 1000, rng.choice([0, 3, 700]))
    tensor = numpy_helper.from_array(array := values.astype(dtype), f"t{rng.getrandbits(20)}")
    if rng.random() < 0.5:
        tensor = helper.make_tensor(tensor.name, tensor.data_type, array.shape, array)
    if rng.random() < 0.3:
        tensor.data_location = TensorProto.DEFAULT
    if rng.random() < 0.3:
        tensor.doc_string = "d" * rng.choice([5, 2000])
        tensor.MergeFromString(UNKNOWN_FIELD)
    return tensor


def random_nodes(rng, depth):
    for _ in range(rng.randrange(3)):
        attributes = {"t": random_tensor(rng), "ts": [random_tensor(rng)], "ints": [1] * 600}
        if depth:
            attributes |= {"g": random_graph(rng, depth - 1), "gs": [random_graph(rng, 0)]}
        chosen = rng.sample(sorted(attributes), 2)
        yield helper.make_node("Op", ["a"], ["b"], **{key: attributes[key] for key in chosen})


def random_graph(rng, depth):
    sparse = helper.make_sparse_tensor(random_tensor(rng), random_tensor(rng), [9])
    dense = [random_tensor(rng) for _ in range(rng.randrange(3))]
    nodes = list(random_nodes(rng, depth))
    return helper.make_graph(nodes, "g", [], [], dense, sparse_initializer=[sparse])


def random_model(seed):
    rng = random.Random(seed)
    function = helper.make_function("local", "F", [], [], list(random_nodes(rng, 1)), [])
    model = helper.make_model(random_graph(rng, 2), functions=[function])
    model.training_info.add().algorithm.CopyFrom(random_graph(rng, 0))
    model.MergeFromString(UNKNOWN_FIELD)
    return model


def scattered(data, folder, seed):
    """The bytes as several extents, cut at random."""
    (path := folder / f"file_{seed}").write_bytes(data)
    cuts = sorted(random.Random(seed).choices(range(len(data) + 1), k=5))
    (copy := folder / f"twin_{seed}").write_bytes(data)
    ranges = zip([0, *cuts], [*cuts, len(data)], strict=True)
    return Content(
        LocalExtent(str((path, copy)[index % 2]), start, end - start)
        for index, (start, end) in enumerate(ranges)
    )


@pytest.mark.parametrize("seed", range(40))
def test_an_edited_skeleton_is_written_as_protobuf_would_write_the_whole(seed, tmp_path):
    whole = random_model(seed)
    model = OnnxModel.open({"model.onnx": scattered(whole.SerializeToString(), tmp_path, seed)})
    assert model.loaded() == whole
    assert all(len(tensor.raw_data) < 1024 for _, tensor in all_tensors(model.proto))

    for proto in (whole, model.proto):
        proto.graph.name = "renamed" * seed
        for _, tensor in all_tensors(proto):
            tensor.name += "é" * seed

    assert model.write(tmp_path)["model.onnx"].read() == whole.SerializeToString()


@pytest.mark.parametrize("seed", range(5))
def test_damaged_bytes_are_refused_or_read_as_protobuf_reads_them(seed, tmp_path):
    rng, intact = random.Random(seed), random_model(seed).SerializeToString()
    for attempt in range(40):
        data = bytearray(intact[: rng.choice([len(intact), rng.randrange(len(intact))])])
        for _ in range(rng.randrange(3) if data else 0):
            data[rng.randrange(min(len(data), 60))] = rng.randrange(256)
        try:
            model = OnnxModel.open({"model.onnx": scattered(bytes(data), tmp_path, attempt)})
        except Problem as problem:
            assert "ONNX" in problem.detail  # noqa: PT017
        else:
            written = model.write(tmp_path)["model.onnx"].read()
            assert ModelProto.FromString(written) == ModelProto.FromString(bytes(data))


def test_external_locations_are_found_wherever_a_tensor_can_be():
    model = random_model(3)
    tensors = [tensor for _, tensor in all_tensors(model)]
    for index, tensor in enumerate(tensors):
        tensor.external_data.add(key="offset", value="8")
        tensor.external_data.add(key="location", value=f"数据/{index}.bin")

    found = protobuf.external_locations(model.SerializeToString())

    assert found == {f"数据/{index}.bin" for index in range(len(tensors))}


def test_the_lists_of_a_forest_are_not_scanned_value_by_value(tmp_path, monkeypatch):
    lists = {"ids": range(5000), "values": [0.5] * 5000, "modes": ["LEAF"] * 5000}
    node = helper.make_node("Trees", ["x"], ["y"], **lists)
    model = helper.make_model(helper.make_graph([node], "forest", [], []))
    content = Content.written([model.SerializeToString()], tmp_path)
    seen, field = [], protobuf.WireField
    monkeypatch.setattr(protobuf, "WireField", lambda *parts: seen.append(1) or field(*parts))

    assert OnnxModel.open({"model.onnx": content}).proto == model
    assert len(seen) < 100
