"""An ONNX model whose graph is in memory and whose weights stay on disk."""

from onnxgate_workers.engine.graph.model import OnnxModel

__all__ = ["OnnxModel"]
