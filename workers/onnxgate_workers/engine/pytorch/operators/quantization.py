"""Linear quantization, and products of quantized integers."""

from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, any_type
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, along
from onnxgate_workers.engine.pytorch.operators.convolution import at_most_three_axes, conv
from onnxgate_workers.engine.pytorch.operators.elementwise import cast
from onnxgate_workers.engine.pytorch.operators.windows import AutoPad, Sizes


def spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Line up scales or zero points with `x`, be they one in all, one an index or one a block."""
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return values.reshape(()) if values.numel() == 1 else along(values, axis, x.dim())


def quantize(
    x: Tensor,
    scale: Fixed,
    zero_point: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: torch.dtype | None = None,
    saturate: Literal[1] = 1,
    precision: Literal[0] = 0,
) -> Tensor:
    dtype = (output_dtype or torch.uint8) if zero_point is None else zero_point.dtype
    zero = 0 if zero_point is None else spread(zero_point.float(), x, axis, block_size)
    y = (x / spread(scale, x, axis, block_size)).float()
    if dtype.is_floating_point:
        return cast(y + zero, to=dtype)
    return (y.round() + zero).clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def dequantize(
    x: Tensor,
    scale: Fixed,
    zero_point: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    zero = 0 if zero_point is None else spread(zero_point.float(), x, axis, block_size)
    y = (x.float() - zero) * spread(scale, x, axis, block_size)
    return y.to(output_dtype or scale.dtype)


def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = torch.where(high == low, 1, (high - low) / 255)
    zero_point = (-low / scale).clamp(0, 255).round().to(torch.uint8)
    return quantize(x, scale, zero_point), scale, zero_point


def centered(x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """In float64, where sums of 8-bit products are exact and every device can compute them."""
    if zero_point is None:
        return x.double()
    return x.double() - (spread(zero_point, x, axis) if zero_point.dim() == 1 else zero_point)


def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return (centered(a, a_zero, -2) @ centered(b, b_zero, -1)).int()


def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    strides: Sizes = None,
    pads: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
) -> Tensor:
    x, weight = centered(x, x_zero, 1), centered(weight, weight_zero, 0)
    y = conv(
        x, weight, strides=strides, pads=pads, auto_pad=auto_pad, dilations=dilations, group=group
    )
    return y.round().int()


CONVERTERS: Family = {
    ("ConvInteger", 10): Converter(conv_integer, ["kernel_shape"], at_most_three_axes),
    ("DequantizeLinear", 10): any_type(dequantize),
    ("DynamicQuantizeLinear", 11): dynamic_quantize,
    ("MatMulInteger", 10): matmul_integer,
    ("QuantizeLinear", 10): any_type(quantize),
}
