import numpy as np
import pytest
from onnx import helper

from onnxgate_workers.engine.values import serialize
from tests.support.engine import EngineDriver
from tests.support.files import zipped


def echo(dtype, shape):
    """A model whose output `y` is its input, so that a test chooses what the model answers."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, element, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "echo", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.fixture
def judge(tmp_path):
    """The `regression` check of a model that answers `actual`. Lists stand for float32."""

    def judge(actual, expected=None, *, labels=None, shape=None, metrics=None, **tolerance):
        actual = actual if isinstance(actual, np.ndarray) else np.array(actual, np.float32)
        files = {"input_0.pb": serialize("x", actual)}
        if expected is not None:
            files["output_0.pb"] = serialize("y", np.asarray(expected, actual.dtype))
        if labels is not None:
            labels = np.array(labels)
            files["label_0.pb"] = serialize(
                "y", labels.astype(object) if labels.dtype.kind == "U" else labels
            )
        driver = EngineDriver(tmp_path, echo(actual.dtype, shape))
        driver.send(zipped(files))
        version = driver.first.model_copy(update={"metrics": metrics or {}})
        return driver.gate(version, {"y": tolerance})["regression"]

    return judge
