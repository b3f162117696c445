"""Set up once, before any fork, what every call would otherwise set up again."""

from importlib import import_module

import onnx
import onnxruntime

from onnxgate.domain.base import build_validators
from onnxgate_workers.engine import calls
from onnxgate_workers.sandbox.child import engine_function

#: By `numpy.unique` and `zipfile`.
_IMPORTED_ON_FIRST_USE = ("numpy.ma", "encodings.cp437")
_TINY_MODEL = """
    <ir_version: 8, opset_import: ["": 17]>
    warmup (float[1] x) => (float[1] y) { y = Relu(x) }
"""


def warm_up() -> None:
    for call in (calls.INTAKE, calls.DESCRIBE, calls.EDIT, calls.GOLDENS, calls.GATE):
        engine_function(call.entry)
    for module in _IMPORTED_ON_FIRST_USE:
        import_module(module)
    build_validators()

    # These fill the operator registries of onnx and onnxruntime.
    model = onnx.parser.parse_model(_TINY_MODEL)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a thread would not survive the fork
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
