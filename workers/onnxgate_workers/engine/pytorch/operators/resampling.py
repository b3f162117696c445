"""Resizing and grid sampling."""

from collections.abc import Iterator
from math import ceil, floor
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, TypedNode
from onnxgate_workers.engine.pytorch.operators.arguments import Floats, Ints, along, floats, ints
from onnxgate_workers.engine.pytorch.tensors import STORED

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Coordinates = "half_pixel",
    nearest_mode: Rounding = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
) -> Tensor:
    dims = axes or list(range(x.dim()))
    lengths = [x.shape[dim] for dim in dims]
    targets = resize_targets(lengths, floats(scales), ints(sizes), keep_aspect_ratio_policy)
    y = x
    for dim, length, (size, scale) in zip(dims, lengths, targets, strict=True):
        if size == length and scale == 1:
            continue
        at = source_positions(length, size, scale, coordinate_transformation_mode).to(x.device)
        if mode == "nearest":
            y = y.index_select(dim, nearest_index(at, nearest_mode).clamp(0, length - 1))
        else:
            squash = min(scale, 1) if antialias else 1
            cubic = cubic_coeff_a if mode == "cubic" else None
            y = interpolate(y, dim, at, squash, cubic, exclude_outside)
    return y.to(x.dtype)


def resize_targets(
    lengths: list[int], scales: list[float], sizes: list[int], policy: str
) -> list[tuple[int, float]]:
    """The new length and the scale of each axis."""
    if not sizes:
        # Runtimes multiply in float32, where 10 * 0.7 reaches 7.
        products = (torch.tensor(lengths) * torch.tensor(scales, dtype=torch.float32)).tolist()
        return list(zip(map(floor, products), scales, strict=True))
    scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, scales, strict=True))
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [(floor(scale * length + 0.5), scale) for length in lengths]


def source_positions(length: int, size: int, scale: float, coordinates: Coordinates) -> Tensor:
    at = torch.arange(size, dtype=torch.float32)
    if coordinates == "asymmetric":
        return at / scale
    if coordinates == "align_corners":
        return at * (length - 1) / max(size - 1, 1)
    if coordinates == "pytorch_half_pixel" and size == 1:
        return at
    offset = (length - size / scale) / 2 if coordinates == "half_pixel_symmetric" else 0
    return offset + (at + 0.5) / scale - 0.5


def nearest_index(at: Tensor, rounding: Rounding) -> Tensor:
    if rounding == "round_prefer_floor":
        return (at - 0.5).ceil().long()
    if rounding == "round_prefer_ceil":
        return (at + 0.5).floor().long()
    return (at.floor() if rounding == "floor" else at.ceil()).long()


def interpolate(
    x: Tensor, dim: int, at: Tensor, squash: float, cubic: float | None, exclude_outside: bool
) -> Tensor:
    """Weigh the neighbours of each position. A `squash` below 1 widens the filter."""
    reach = ceil((1 if cubic is None else 2) / squash)
    taps = at.floor().long() + torch.arange(1 - reach, reach + 1, device=at.device)[:, None]
    distance = (taps - at).abs() * squash
    if cubic is None:
        weights = (1 - distance).clamp(min=0)
    else:
        near = ((cubic + 2) * distance - cubic - 3) * distance**2 + 1
        far = cubic * (distance - 1) * (distance - 2) ** 2
        weights = torch.where(distance <= 1, near, far) * (distance < 2)
    inside = taps.clamp(0, x.shape[dim] - 1)
    if exclude_outside:
        weights = weights * (taps == inside)
    terms = (
        x.index_select(dim, index) * along(weight, dim, x.dim())
        for index, weight in zip(inside, weights / weights.sum(0), strict=True)
    )
    return sum(terms, start=at.new_zeros(()))


def upsample(
    x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    return resize(
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> Tensor:
    method = f"bi{mode}" if mode in ("linear", "cubic") else mode
    y = torch.nn.functional.grid_sample(x.to(grid.dtype), grid, method, padding_mode, align_corners)
    return y.to(x.dtype)


def _torch_can_sample(node: TypedNode) -> Iterator[str]:
    rank, mode = node.rank(0) or 4, node.attributes.get("mode", "linear")
    if rank not in ((4,) if "cubic" in mode else (4, 5)):
        yield f"{rank - 2} spatial axes in mode {mode!r}"


def _interpolates_floats(node: TypedNode) -> Iterator[str]:
    """Runtimes do not agree on how to round interpolated integers."""
    dtype = STORED.get(node.input_types[0].tensor_type.elem_type, torch.float32)
    if not dtype.is_floating_point and node.attributes.get("mode", "nearest") != "nearest":
        yield "integers to interpolate"


CONVERTERS: Family = {
    ("GridSample", 16): Converter(grid_sample, check=_torch_can_sample),
    ("Resize", 11): Converter(resize, ["extrapolation_value"], _interpolates_floats),
    ("Upsample", 7): Converter(upsample, check=_interpolates_floats),
}
