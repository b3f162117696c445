"""Reductions, running totals and rankings."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, Ints, ints, widened


def reduce_with(
    reduction: Callable[..., Tensor], x: Tensor, axes: Ints | None, keepdims: bool, noop: bool
) -> Tensor:
    """No axes means all of them, or with `noop` each element by itself."""
    dims = ints(axes) or ([] if noop else list(range(x.dim())))
    if not dims:
        return reduction(x.unsqueeze(0), [0], False).to(x.dtype)
    return reduction(x, dims, keepdims).to(x.dtype)


def extreme(x: Tensor, dims: list[int], keepdims: bool, largest: bool) -> Tensor:
    if x.numel():
        return x.amax(dims, keepdims) if largest else x.amin(dims, keepdims)
    # torch refuses an empty set, whose maximum ONNX defines as the lowest value of the type.
    if x.is_floating_point():
        limits = (-torch.inf, torch.inf)
    elif x.dtype == torch.bool:
        limits = (False, True)
    else:
        limits = (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    return x.new_full(x.sum(dims, keepdims).shape, limits[0] if largest else limits[1])


def product(x: Tensor, dims: list[int], keepdims: bool) -> Tensor:
    for dim in sorted((dim % x.dim() for dim in dims), reverse=True):
        x = x.prod(dim, keepdims)
    return x


def reduce_sum(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(torch.sum, x, axes, keepdims, noop_with_empty_axes)


def reduce_mean(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(torch.mean, widened(x), axes, keepdims, noop_with_empty_axes).to(x.dtype)


def reduce_max(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(partial(extreme, largest=True), x, axes, keepdims, noop_with_empty_axes)


def reduce_min(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(partial(extreme, largest=False), x, axes, keepdims, noop_with_empty_axes)


def reduce_prod(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(product, x, axes, keepdims, noop_with_empty_axes)


def reduce_l1(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(torch.sum, x.abs(), axes, keepdims, noop_with_empty_axes)


def reduce_l2(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return (
        reduce_with(torch.sum, widened(x).square(), axes, keepdims, noop_with_empty_axes)
        .sqrt()
        .to(x.dtype)
    )


def reduce_sum_square(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(torch.sum, x.square(), axes, keepdims, noop_with_empty_axes)


def reduce_log_sum(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return (
        reduce_with(torch.sum, widened(x), axes, keepdims, noop_with_empty_axes).log().to(x.dtype)
    )


def reduce_log_sum_exp(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce_with(torch.logsumexp, widened(x), axes, keepdims, noop_with_empty_axes).to(
        x.dtype
    )


def arg_extreme(
    find: Callable[..., Tensor], x: Tensor, axis: int, keepdims: bool, last: bool
) -> Tensor:
    if last:
        return x.shape[axis] - 1 - find(x.flip(axis), axis, keepdims)
    return find(x, axis, keepdims)


def arg_max(
    x: Tensor, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Tensor:
    return arg_extreme(torch.argmax, x, axis, keepdims, select_last_index)


def arg_min(
    x: Tensor, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Tensor:
    return arg_extreme(torch.argmin, x, axis, keepdims, select_last_index)


def top_k(x: Tensor, k: Ints, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    # Unlike torch.topk, a stable sort breaks ties by the lower index.
    values, indices = x.sort(dim=axis, descending=largest, stable=True)
    return values.narrow(axis, 0, ints(k)[0]), indices.narrow(axis, 0, ints(k)[0])


def accumulate(
    running: Callable[..., Tensor], start: int, x: Tensor, axis: int, exclusive: bool, reverse: bool
) -> Tensor:
    if reverse:
        return accumulate(running, start, x.flip(axis), axis, exclusive, False).flip(axis)
    if exclusive and x.numel():
        first = torch.full_like(x.narrow(axis, 0, 1), start)
        x = torch.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    return running(x, axis, dtype=x.dtype)


def cum_sum(x: Tensor, axis: Ints, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return accumulate(torch.cumsum, 0, x, ints(axis)[0], exclusive, reverse)


def cum_prod(x: Tensor, axis: Ints, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return accumulate(torch.cumprod, 1, x, ints(axis)[0], exclusive, reverse)


def negative_log_likelihood(
    x: Tensor,
    target: Tensor,
    class_weights: Fixed | None = None,
    *,
    ignore_index: int = -100,
    reduction: Literal["none", "sum", "mean"] = "mean",
) -> Tensor:
    return torch.nn.functional.nll_loss(
        x, target.long(), class_weights, ignore_index=ignore_index, reduction=reduction
    )


CONVERTERS: Family = {
    ("ArgMax", 1): arg_max,
    ("ArgMin", 1): arg_min,
    ("CumProd", 26): cum_prod,
    ("CumSum", 11): cum_sum,
    ("NegativeLogLikelihoodLoss", 12): negative_log_likelihood,
    ("ReduceL1", 1): reduce_l1,
    ("ReduceL2", 1): reduce_l2,
    ("ReduceLogSum", 1): reduce_log_sum,
    ("ReduceLogSumExp", 1): reduce_log_sum_exp,
    ("ReduceMax", 1): reduce_max,
    ("ReduceMean", 1): reduce_mean,
    ("ReduceMin", 1): reduce_min,
    ("ReduceProd", 1): reduce_prod,
    ("ReduceSum", 1): reduce_sum,
    ("ReduceSumSquare", 1): reduce_sum_square,
    ("TopK", 1): Converter(top_k, ["sorted"]),
}
