"""Activation functions."""

from collections.abc import Iterator
from math import prod
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode
from onnxgate_workers.engine.pytorch.operators.arguments import Floats, Ints, widened


def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


def selu(
    x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return gamma * functional.elu(x, alpha)


def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return functional.gelu(x, approximate=approximate)


def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x < 0, x * slope, x)


def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return torch.where(x > alpha, x, 0)


def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (alpha * x + beta).clamp(0, 1)


def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.softmax(axis)


def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    dtype, x = x.dtype, widened(x)
    # Unlike x.log_softmax, log1p keeps the digits of a log-probability that is close to zero.
    peak, position = x.max(axis, keepdim=True)
    others = (x - peak).exp().scatter(axis, position, 0)
    return (x - peak - others.sum(axis, keepdim=True).log1p()).to(dtype)


def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return torch.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)


def as_matrix(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


def flat_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, the softmax family takes all axes from `axis` on as one."""
    return as_matrix(x, axis).softmax(1).reshape(x.shape)


def flat_log_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return log_softmax(as_matrix(x, axis)).reshape(x.shape)


def flat_hardmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return hardmax(as_matrix(x, axis)).reshape(x.shape)


def dropout(x: Tensor, ratio: Floats | None = None, training: Ints | None = None) -> Tensor:
    return x


def dropout_with_mask(
    x: Tensor, ratio: Floats | None = None, training: Ints | None = None
) -> tuple[Tensor, Tensor]:
    return x, torch.ones_like(x, dtype=torch.bool)


def _is_inference(node: TypedNode) -> Iterator[str]:
    if node.has_input(2):
        mode = node.constants[2]
        if mode is None or any(mode.int32_data) or any(mode.raw_data) or mode.external_data:
            yield "a `training_mode` that may be true"


CONVERTERS: Family = {
    ("Dropout", 7): Converter(dropout, ["ratio"]),
    ("Dropout", 10): [
        Converter(dropout, ["ratio", "seed"], _is_inference),
        Converter(dropout_with_mask, ["ratio", "seed"], _is_inference),
    ],
    ("Elu", 6): elu,
    ("Gelu", 20): gelu,
    ("HardSigmoid", 6): hard_sigmoid,
    ("HardSwish", 14): functional.hardswish,
    ("Hardmax", 1): flat_hardmax,
    ("Hardmax", 13): hardmax,
    ("LeakyRelu", 6): leaky_relu,
    ("LogSoftmax", 1): flat_log_softmax,
    ("LogSoftmax", 13): log_softmax,
    ("Mish", 18): functional.mish,
    ("PRelu", 7): prelu,
    ("Relu", 6): torch.relu,
    ("Selu", 6): selu,
    ("Sigmoid", 6): torch.sigmoid,
    ("Softmax", 1): flat_softmax,
    ("Softmax", 13): softmax,
    ("Softplus", 1): functional.softplus,
    ("Softsign", 1): functional.softsign,
    ("Tanh", 6): torch.tanh,
    ("ThresholdedRelu", 10): thresholded_relu,
}
