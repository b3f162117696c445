"""Arithmetic, comparisons, logic and casts."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode, any_type
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, Floats, floats
from onnxgate_workers.engine.pytorch.tensors import STORED


def div(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


def mod(a: Tensor, b: Tensor, *, fmod: bool = False) -> Tensor:
    return torch.fmod(a, b) if fmod else torch.remainder(a, b)


def power(base: Tensor, exponent: Fixed) -> Tensor:
    if exponent.is_floating_point() and not base.is_floating_point():
        return torch.pow(base.double(), exponent).to(base.dtype)
    return torch.pow(base, exponent).to(base.dtype)


def erf(x: Tensor) -> Tensor:
    return torch.erf(x).to(x.dtype)


def sign(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, x.sign())


def maximum(*tensors: Tensor) -> Tensor:
    return reduce(torch.maximum, tensors)


def minimum(*tensors: Tensor) -> Tensor:
    return reduce(torch.minimum, tensors)


def add_all(*tensors: Tensor) -> Tensor:
    return reduce(torch.add, tensors)


def mean_of(*tensors: Tensor) -> Tensor:
    return add_all(*tensors) / len(tensors)


def clip(x: Tensor, min: Floats | None = None, max: Floats | None = None) -> Tensor:
    if min is not None:
        x = x.clamp(min=min if isinstance(min, Tensor) else floats(min)[0])
    if max is not None:
        x = x.clamp(max=max if isinstance(max, Tensor) else floats(max)[0])
    return x


def is_inf(x: Tensor, *, detect_negative: bool = True, detect_positive: bool = True) -> Tensor:
    return (x.isneginf() & detect_negative) | (x.isposinf() & detect_positive)


def bit_shift(x: Tensor, bits: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << bits if direction == "LEFT" else x >> bits


def cast(x: Tensor, *, to: torch.dtype, saturate: bool = True) -> Tensor:
    if saturate and to.is_floating_point and to.itemsize == 1:
        x = x.float().clamp(torch.finfo(to).min, torch.finfo(to).max)
    return x.to(to)


def cast_like(x: Tensor, example: Fixed, *, saturate: bool = True) -> Tensor:
    return cast(x, to=example.dtype, saturate=saturate)


def bit_cast(x: Tensor, *, to: torch.dtype) -> Tensor:
    return x.view(to)


def _saturates(node: TypedNode) -> Iterator[str]:
    """torch offers no cast to float8 that overflows as ONNX prescribes."""
    target = STORED.get(node.output_types[0].tensor_type.elem_type)
    may_be_float8 = target is None or (target.is_floating_point and target.itemsize == 1)
    if may_be_float8 and not node.attributes.get("saturate", 1):
        yield "attribute `saturate` = 0"


CONVERTERS: Family = {
    ("Abs", 6): torch.abs,
    ("Acos", 7): torch.acos,
    ("Acosh", 9): torch.acosh,
    ("Add", 7): operator.add,
    ("And", 7): torch.logical_and,
    ("Asin", 7): torch.asin,
    ("Asinh", 9): torch.asinh,
    ("Atan", 7): torch.atan,
    ("Atanh", 9): torch.atanh,
    ("BitCast", 26): any_type(bit_cast),
    ("BitShift", 11): bit_shift,
    ("BitwiseAnd", 18): torch.bitwise_and,
    ("BitwiseNot", 18): torch.bitwise_not,
    ("BitwiseOr", 18): torch.bitwise_or,
    ("BitwiseXor", 18): torch.bitwise_xor,
    ("Cast", 6): Converter(cast, ["round_mode"], _saturates, STORED),
    ("CastLike", 15): Converter(cast_like, ["round_mode"], _saturates, STORED),
    ("Ceil", 6): torch.ceil,
    ("Clip", 6): clip,
    ("Cos", 7): torch.cos,
    ("Cosh", 9): torch.cosh,
    ("Div", 7): div,
    ("Equal", 7): any_type(torch.eq),
    ("Erf", 9): erf,
    ("Exp", 6): torch.exp,
    ("Expm1", 29): torch.expm1,
    ("Floor", 6): torch.floor,
    ("Greater", 7): torch.gt,
    ("GreaterOrEqual", 12): torch.ge,
    ("IsInf", 10): is_inf,
    ("IsNaN", 9): torch.isnan,
    ("Less", 7): torch.lt,
    ("LessOrEqual", 12): torch.le,
    ("Log", 6): torch.log,
    ("Log1p", 29): torch.log1p,
    ("Max", 6): maximum,
    ("Mean", 6): mean_of,
    ("Min", 6): minimum,
    ("Mod", 10): mod,
    ("Mul", 7): operator.mul,
    ("Neg", 6): torch.neg,
    ("Not", 1): torch.logical_not,
    ("Or", 7): torch.logical_or,
    ("Pow", 7): power,
    ("Reciprocal", 6): torch.reciprocal,
    ("Round", 11): torch.round,
    ("Sign", 9): sign,
    ("Sin", 7): torch.sin,
    ("Sinh", 9): torch.sinh,
    ("Sqrt", 6): torch.sqrt,
    ("Sub", 7): operator.sub,
    ("Sum", 6): add_all,
    ("Tan", 7): torch.tan,
    ("Where", 9): torch.where,
    ("Xor", 7): torch.logical_xor,
}
