"""Convolutions over one to three spatial axes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode
from onnxgate_workers.engine.pytorch.operators.arguments import along
from onnxgate_workers.engine.pytorch.operators.windows import (
    AutoPad,
    Sizes,
    halves,
    margins_of,
    spans_of,
    with_margins,
)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
) -> Tensor:
    ones = [1] * (x.dim() - 2)
    strides, dilations = strides or ones, dilations or ones
    margins = margins_of(x, spans_of(weight.shape[2:], dilations), strides, pads, auto_pad)
    # torch pads both ends of an axis alike, so the difference is padded beforehand.
    even = [min(pair) for pair in margins]
    x = with_margins(x, [(a - min(a, b), b - min(a, b)) for a, b in margins])
    convolve = (torch.conv1d, torch.conv2d, torch.conv3d)[x.dim() - 3]
    return convolve(x, weight, bias, strides, even, dilations, group)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
) -> Tensor:
    rank = x.dim() - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    convolve = (torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d)[rank - 1]
    y = convolve(x, weight, None, strides, 0, 0, group, dilations)
    y = with_margins(y, [(0, extra) for extra in output_padding or [0] * rank])
    if not output_shape and auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        wanted = (length * stride for length, stride in zip(x.shape[2:], strides, strict=True))
        output_shape = list(map(min, wanted, y.shape[2:]))
    if output_shape:
        surplus = [
            full - size for full, size in zip(y.shape[2:], output_shape[-rank:], strict=True)
        ]
        crops = [halves(total, auto_pad) if total > 0 else (0, total) for total in surplus]
    else:
        crops = margins_of(y, strides, strides, pads, "NOTSET")
    y = with_margins(y, [(-before, -after) for before, after in crops])
    return y if bias is None else y + along(bias, 1, y.dim())


def at_most_three_axes(node: TypedNode) -> Iterator[str]:
    rank = node.rank(0) or node.rank(1) or 0
    if rank > 5:
        yield f"{rank - 2} spatial axes"


CONVERTERS: Family = {
    ("Conv", 1): Converter(conv, ["kernel_shape"], at_most_three_axes),
    ("ConvTranspose", 1): Converter(conv_transpose, ["kernel_shape"], at_most_three_axes),
}
