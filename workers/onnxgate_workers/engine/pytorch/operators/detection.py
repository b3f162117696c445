"""Picking among detected boxes."""

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Family
from onnxgate_workers.engine.pytorch.operators.arguments import Floats, Ints, floats, ints


def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Ints | None = None,
    iou_threshold: Floats | None = None,
    score_threshold: Floats | None = None,
    *,
    center_point_box: bool = False,
) -> Tensor:
    """Rows of (batch, class, box) for the boxes that no better box overlaps too much."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    limit, overlap = (ints(most) or [0])[0], (floats(iou_threshold) or [0])[0]
    least = (floats(score_threshold) or [-torch.inf])[0]
    rows = [
        [batch, label, box]
        for batch, classes in enumerate(scores)
        for label, ranking in enumerate(classes)
        for box in best_boxes(low[batch], high[batch], ranking, limit, overlap, least)
    ]
    return boxes.new_tensor(rows, dtype=torch.int64).reshape(-1, 3)


def best_boxes(
    low: Tensor, high: Tensor, scores: Tensor, limit: int, overlap: float, least: float
) -> list[int]:
    areas = (high - low).prod(1)
    left = scores.argsort(descending=True, stable=True)
    left = left[scores[left] > least]
    kept: list[int] = []
    while len(left) and len(kept) < limit:
        best, left = int(left[0]), left[1:]
        kept.append(best)
        sides = torch.minimum(high[best], high[left]) - torch.maximum(low[best], low[left])
        shared = sides.clamp(min=0).prod(1)
        left = left[~(shared / (areas[best] + areas[left] - shared) > overlap)]
    return kept


CONVERTERS: Family = {("NonMaxSuppression", 10): non_max_suppression}
