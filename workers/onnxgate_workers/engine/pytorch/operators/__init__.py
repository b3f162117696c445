"""ONNX operators as plain torch functions, one file per family.

The source of each function that a model uses is copied into its `model.py`. So these functions
use only torch, the standard library and each other, and no two of them share a name.
"""
