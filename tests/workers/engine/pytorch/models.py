"""Small models, and the two ways to run them: exported, and in onnxruntime."""

import runpy
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxgate_workers.engine  # noqa: F401  (switches onnxruntime's telemetry off)

torch = pytest.importorskip("torch", reason="needs the `torch` extra")
pytest.importorskip("safetensors", reason="needs the `torch` extra")

import onnxruntime  # noqa: E402

from onnxgate.domain.errors import Invalid  # noqa: E402
from onnxgate_workers.engine.pytorch.export import load_archive, write_archive  # noqa: E402

torch.set_num_threads(1)  # more would only spin, beside other tests


def parse(text, opsets='"": 18', functions=""):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text} {functions}")


def one_node(operator, feed, constants=None, outputs=1, opset=19, inputs=None, **attributes):
    """A model whose node reads the feed, then the constants, unless `inputs` says otherwise."""
    constants = constants or {}
    names = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs or [*feed, *constants], names, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in names],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def saved(model, folder):
    if not isinstance(model, onnx.ModelProto):
        return model
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def export(model, folder):
    """Takes a model or its path, and returns the archive."""
    write_archive(saved(model, folder), folder / "export.zip")
    return folder / "export.zip"


def runner(model, folder):
    return load_archive(export(model, folder), folder / "unpacked")


def unpacked(model, folder):
    with zipfile.ZipFile(export(model, folder)) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked" / "model.py"


def loaded(model, folder):
    """The module, as a user gets it."""
    return runpy.run_path(str(unpacked(model, folder)))["load"]()


def refusal(model, folder):
    with pytest.raises(Invalid) as caught:
        export(model, folder)
    assert caught.value.code == "unsupported_model"
    assert not (folder / "export.zip").exists()
    return caught.value.detail


def assert_matches_onnxruntime(model, folder, *feeds):
    path = saved(model, folder)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    run = runner(path, folder)
    for feed in feeds:
        expected = session.run(None, feed)
        actual = run([feed[value.name] for value in session.get_inputs()])
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5, strict=True)
