"""Pair a detector's boxes with the expected ones, by overlap and class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from onnxgate.domain.evaluation import ROUNDING, Detections
from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.comparison.classes import row_names
from onnxgate_workers.engine.comparison.judging import format_near
from onnxgate_workers.engine.comparison.measures import widened
from onnxgate_workers.engine.comparison.output_comparison import MAX_WRONG_ROWS
from onnxgate_workers.engine.values import Array, Value, leaves

#: The values of one case, under `boxes` and the keys of `Detections.outputs`.
DetectorOutputs = Mapping[str, Value]


class _Unreadable(ValueError):
    pass


class _Image(NamedTuple):
    """Its boxes, the best score first."""

    low: Array
    high: Array
    classes: Array


@dataclass
class BoxMatching:
    rule: Detections
    expected: int = 0
    found: int = 0
    paired: int = 0
    images: list[dict[str, Any]] = field(default_factory=list)
    """Those with a box that has no pair."""
    mismatch: str | None = None

    def add(
        self, case: str, actual: DetectorOutputs, expected: DetectorOutputs, rows: Array | None
    ) -> None:
        try:
            ours, theirs = (self._images(side, rows is not None) for side in (actual, expected))
            if len(ours) != len(theirs):
                raise _Unreadable(f"it has boxes for {len(ours)} images, not {len(theirs)}")
        except _Unreadable as cause:
            name = case if rows is None else rows[0]
            self.mismatch = self.mismatch or f"in case `{name}`: {cause}"
            return
        for name, found, wanted in zip(
            row_names(case, rows, len(ours)), ours, theirs, strict=False
        ):
            paired = _count_pairs(found, wanted, self.rule.min_iou)
            counts = {"expected": len(wanted.low), "found": len(found.low), "paired": paired}
            self.expected += counts["expected"]
            self.found += counts["found"]
            self.paired += paired
            if paired < max(counts.values()) and len(self.images) < MAX_WRONG_ROWS:
                self.images.append({"case": name, **counts})

    @property
    def recall(self) -> float:
        return self.paired / self.expected if self.expected else 1.0

    @property
    def precision(self) -> float:
        return self.paired / self.found if self.found else 1.0

    def faults(self, output: str) -> Iterator[str]:
        if self.mismatch:
            yield f"Output `{output}` cannot be read as detections {self.mismatch}."
        elif not self.expected:
            score = "" if self.rule.min_score is None else " with a score that reaches `min_score`"
            yield (
                f"The goldens expect no box in `{output}`{score}, so a detector that finds nothing "
                "would pass. Record them from a version that finds objects, on images with some."
            )
        elif not (share := min(self.recall, self.precision)) >= self.rule.min_match - ROUNDING:
            yield (
                f"Output {self.summary(output).removesuffix('.')}: a match of "
                f"{format_near(share, self.rule.min_match)}, below the floor of "
                f"{self.rule.min_match:g}. The worst case is `{self._worst_first()[0]['case']}`."
            )

    def summary(self, output: str) -> str:
        return (
            f"`{output}` finds {self.paired:,} of the {self.expected:,} expected boxes, and "
            f"{self.found - self.paired:,} more."
        )

    def figures(self) -> dict[str, Any]:
        if self.mismatch:
            return {"mismatch": self.mismatch}
        counts = {"expected": self.expected, "found": self.found, "paired": self.paired}
        shares = {"recall": self.recall, "precision": self.precision}
        return {"detections": counts | shares, "unpaired_cases": self._worst_first()}

    def _worst_first(self) -> list[dict[str, Any]]:
        return sorted(self.images, key=lambda c: 2 * c["paired"] - c["expected"] - c["found"])

    def _images(self, values: DetectorOutputs, is_block: bool) -> list[_Image]:
        """A tensor holds one image or a batch of them, and a sequence has a tensor for each."""
        tensors = {key: [leaf for _, leaf in leaves(value)] for key, value in values.items()}
        if len(set(map(len, tensors.values()))) > 1:
            raise _Unreadable("its outputs are sequences of different lengths")
        return [
            image
            for each in zip(*tensors.values(), strict=True)
            for image in self._batch(dict(zip(tensors, each, strict=True)), is_block)
        ]

    def _batch(self, tensors: dict[str, Array], is_block: bool) -> Iterator[_Image]:
        boxes = tensors["boxes"]
        if boxes.dtype == object or (boxes.shape[-1:] != (4,) and boxes.shape != (0,)):
            raise _Unreadable(f"its shape is {shape_text(boxes.shape)}, and a box has 4 numbers")
        images = len(boxes) if boxes.ndim > 2 or is_block else 1
        shape = (images, boxes.size // 4 // max(images, 1))
        corners = widened(boxes).reshape(*shape, 2, 2)
        scores = self._column(tensors, "scores", shape, default=1)
        classes = self._column(tensors, "classes", shape, default=0)
        counts = self._column(tensors, "count", (images, 1), default=shape[1])
        kept = (np.arange(shape[1]) < counts) & corners.any(axis=(2, 3)) & (scores != 0)
        if self.rule.min_score is not None:
            kept &= scores >= self.rule.min_score
        for index in range(images):
            order = np.flatnonzero(kept[index])
            order = order[np.argsort(-widened(scores[index, order]), kind="stable")]
            chosen = corners[index, order]
            yield _Image(chosen.min(axis=1), chosen.max(axis=1), classes[index, order])

    def _column(
        self, tensors: dict[str, Array], key: str, shape: tuple[int, int], default: int
    ) -> Array:
        if (values := tensors.get(key)) is None:
            return np.full(shape, default)
        if values.size != shape[0] * shape[1] or (values.dtype == object and key != "classes"):
            raise _Unreadable(
                f"`{self.rule.outputs[key]}` has the shape {shape_text(values.shape)}, which is "
                f"not one number per {'image' if key == 'count' else 'box'} of "
                f"{shape_text(tensors['boxes'].shape)}"
            )
        return values.reshape(shape)


def _count_pairs(found: _Image, expected: _Image, min_iou: float) -> int:
    """As in COCO, each box in turn takes the free expected box that it overlaps most."""
    free = np.ones(len(expected.low), bool)
    areas = (expected.high - expected.low).prod(axis=1)
    for low, high, name in zip(*found, strict=True):
        if not (candidates := np.flatnonzero(free & (expected.classes == name))).size:
            continue
        lows, highs = expected.low[candidates], expected.high[candidates]
        with np.errstate(all="ignore"):
            shared = (np.minimum(high, highs) - np.maximum(low, lows)).clip(0).prod(axis=1)
            overlaps = np.nan_to_num(shared / ((high - low).prod() + areas[candidates] - shared))
        overlaps[((lows == low) & (highs == high)).all(axis=1)] = 1  # also a box with no area
        if overlaps.max() >= min_iou - ROUNDING:
            free[candidates[overlaps.argmax()]] = False
    return int(np.count_nonzero(~free))
