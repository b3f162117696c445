"""The geometry of the pictures. Templates turn it into SVG."""

from collections.abc import Callable
from typing import Any

from onnxgate.web.common.pictures.confusion import confusion
from onnxgate.web.common.pictures.gauges import gauges
from onnxgate.web.common.pictures.slices import slice_chart

#: The template filters that lay out a part of a report.
PICTURES: dict[str, Callable[..., Any]] = {
    "confusion": confusion,
    "gauges": gauges,
    "slice_chart": slice_chart,
}
