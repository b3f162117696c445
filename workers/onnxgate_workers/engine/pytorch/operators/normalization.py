"""Normalization layers, as they act at inference."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from onnxgate_workers.engine.pytorch.converter import Converter, Family
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, along, widened


def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Fixed,
    variance: Fixed,
    *,
    epsilon: float = 1e-5,
    spatial: Literal[1] = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    gain = weight * torch.rsqrt(variance + epsilon)
    y = (x - along(mean, 1, x.dim())) * along(gain, 1, x.dim()) + along(bias, 1, x.dim())
    return y.to(x.dtype)


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    y = functional.layer_norm(x, x.shape[2:], eps=epsilon)
    return y * along(weight, 1, x.dim()) + along(bias, 1, x.dim())


def layer_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Tensor:
    y = functional.layer_norm(x, x.shape[axis:], eps=epsilon) * weight
    return y if bias is None else y + bias


def lp_normalize(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x, p, axis, keepdim=True)
    return x / torch.where(norm == 0, 1, norm)


def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = functional.pad(widened(x).square().movedim(1, -1), [(size - 1) // 2, size // 2])
    energy = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return (x / (bias + alpha * energy).pow(beta)).to(x.dtype)


CONVERTERS: Family = {
    ("BatchNormalization", 7): Converter(batch_norm, ["momentum"]),
    ("InstanceNormalization", 6): instance_norm,
    ("LRN", 1): local_response_norm,
    ("LayerNormalization", 17): layer_norm,
    ("LpNormalization", 1): lp_normalize,
}
