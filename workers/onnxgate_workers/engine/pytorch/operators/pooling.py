"""Pooling over any number of spatial axes."""

from collections.abc import Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode
from onnxgate_workers.engine.pytorch.operators.arguments import widened
from onnxgate_workers.engine.pytorch.operators.windows import (
    AutoPad,
    Sizes,
    margins_of,
    spans_of,
    with_margins,
)


def windows_of(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sizes,
    pads: Sizes,
    auto_pad: AutoPad,
    dilations: Sizes,
    ceil_mode: bool,
    padding: float = 0,
    overhang: float = 0,
) -> Tensor:
    """The pooled shape, and a last axis that holds each window's values.

    Windows see `padding` in the margins, and `overhang` where `ceil_mode` takes them further.
    """
    ones = [1] * len(kernel)
    strides, dilations = strides or ones, dilations or ones
    spans = spans_of(kernel, dilations)
    margins = margins_of(x, spans, strides, pads, auto_pad)
    beyond = []
    for length, (before, after), span, stride in zip(
        x.shape[2:], margins, spans, strides, strict=True
    ):
        room = before + length + after - span
        extra = -room % stride if ceil_mode else 0
        # A last window that would start past the input is dropped.
        beyond.append(
            (0, extra - stride if ceil_mode and room + extra >= before + length else extra)
        )
    x = with_margins(with_margins(x, margins, padding), beyond, overhang)
    for axis, (span, stride, dilation) in enumerate(zip(spans, strides, dilations, strict=True)):
        x = x.unfold(2 + axis, span, stride)[..., ::dilation]
    return x.flatten(-len(kernel))


def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    ceil_mode: bool = False,
) -> Tensor:
    lowest = -torch.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    geometry = (kernel_shape, strides, pads, auto_pad, dilations, ceil_mode)
    return windows_of(x, *geometry, lowest, lowest).amax(-1)


def max_pool_with_indices(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    ceil_mode: bool = False,
    storage_order: Literal[0] = 0,
) -> tuple[Tensor, Tensor]:
    geometry = (kernel_shape, strides, pads, auto_pad, dilations, ceil_mode)
    values, best = windows_of(x.double(), *geometry, -torch.inf, -torch.inf).max(-1, keepdim=True)
    positions = windows_of(torch.arange(x.numel(), device=x.device).reshape(x.shape), *geometry)
    return values.squeeze(-1).to(x.dtype), positions.gather(-1, best).squeeze(-1)


def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    geometry = (kernel_shape, strides, pads, auto_pad, dilations, ceil_mode)
    counted = windows_of(x.new_ones(1, 1, *x.shape[2:]), *geometry, int(count_include_pad))
    return windows_of(x, *geometry).mean(-1) / counted.mean(-1)


def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    ceil_mode: bool = False,
    p: int = 2,
) -> Tensor:
    geometry = (kernel_shape, strides, pads, auto_pad, dilations, ceil_mode)
    return windows_of(widened(x).abs().pow(p), *geometry).sum(-1).pow(1 / p).to(x.dtype)


def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(list(range(2, x.dim())), keepdim=True)


def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(list(range(2, x.dim())), keepdim=True)


def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    total = widened(x).abs().pow(p).sum(list(range(2, x.dim())), keepdim=True)
    return total.pow(1 / p).to(x.dtype)


def _has_agreed_divisor(node: TypedNode) -> Iterator[str]:
    """For this mix, onnx's own test case and onnxruntime divide by different counts."""
    given = node.attributes
    dilated = any(dilation > 1 for dilation in given.get("dilations", []))
    if dilated and given.get("ceil_mode") and given.get("count_include_pad"):
        yield "`dilations`, `ceil_mode` and `count_include_pad` together"


CONVERTERS: Family = {
    ("AveragePool", 1): Converter(average_pool, check=_has_agreed_divisor),
    ("GlobalAveragePool", 1): global_average_pool,
    ("GlobalLpPool", 2): global_lp_pool,
    ("GlobalMaxPool", 1): global_max_pool,
    ("LpPool", 2): lp_pool,
    ("MaxPool", 1): [Converter(max_pool, ["storage_order"]), max_pool_with_indices],
}
