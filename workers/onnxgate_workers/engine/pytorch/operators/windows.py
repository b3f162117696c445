"""The geometry of sliding windows, which convolution and pooling share."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Sizes = Sequence[int] | None


def spans_of(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def halves(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    """Share padding between the start and the end of an axis."""
    small, large = total // 2, total - total // 2
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)


def margins_of(
    x: Tensor, spans: Sequence[int], strides: Sequence[int], pads: Sizes, auto_pad: AutoPad
) -> list[tuple[int, int]]:
    """The padding before and after each spatial axis."""
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        return [
            halves(max(span - 1 - (length - 1) % stride, 0), auto_pad)
            for length, span, stride in zip(x.shape[2:], spans, strides, strict=True)
        ]
    pads = pads or [0] * 2 * len(spans)
    return list(zip(pads, pads[len(spans) :], strict=False))


def with_margins(x: Tensor, margins: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    amounts = [amount for pair in reversed(margins) for amount in pair]
    return torch.constant_pad_nd(x, amounts, value) if any(amounts) else x
