"""Reads, edits, runs and checks models: files in, results out."""

import os

# onnxruntime reads this once, on import, so it is set before any engine module can load it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
