"""What teams run today: `python usual_script.py MODEL GOLDENS OLD_NAME RESULT`."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

source, goldens, old, result = sys.argv[1:]

model = onnx.load(source)
for node in model.graph.node:
    node.output[:] = ["renamed" if name == old else name for name in node.output]
for output in model.graph.output:
    output.name = "renamed" if output.name == old else output.name
onnx.checker.check_model(model)
onnx.save(model, result)
del model

feed = dict(np.load(goldens))
before, after = (
    onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feed)
    for path in (source, result)
)
np.testing.assert_equal(after, before)
