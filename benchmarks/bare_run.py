"""The limit for a verdict: `python bare_run.py MODEL GOLDENS` times a load and run, once warm."""

import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

model, goldens = sys.argv[1:]
feed = dict(np.load(goldens))
for _ in range(2):
    started = time.perf_counter()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    session.run(None, feed)
    taken = time.perf_counter() - started
    del session
print(taken)
