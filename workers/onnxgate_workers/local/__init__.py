"""Inspect, compare, explain and edit ONNX files with no server. The engine runs in this process."""

from onnxgate_workers.local.editing import edit
from onnxgate_workers.local.explanation import explain
from onnxgate_workers.local.inspection import diff, inspect

__all__ = ["diff", "edit", "explain", "inspect"]
