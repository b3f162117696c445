"""Matrix products."""

import torch
from onnx import TensorProto
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family


def gemm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Tensor:
    y = (x.mT if trans_a and x.dim() > 1 else x) @ (weight.T if trans_b else weight)
    if alpha != 1:
        y = alpha * y
    if bias is not None and beta != 0:
        y = y + (bias if beta == 1 else beta * bias)
    return y.to(x.dtype)


def einsum(*tensors: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *tensors).to(tensors[0].dtype)


CONVERTERS: Family = {
    ("Det", 11): Converter(torch.linalg.det, types={TensorProto.FLOAT, TensorProto.DOUBLE}),
    ("Einsum", 12): einsum,
    ("Gemm", 7): gemm,
    ("MatMul", 1): torch.matmul,
}
