"""Turns an ONNX model into PyTorch source and weights. Its modules need the `torch` extra."""
