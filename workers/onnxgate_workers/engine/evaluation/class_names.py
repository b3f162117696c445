"""Which class a label, an answer or a column of scores stands for."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from onnxgate.domain.errors import quoted
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.evaluation.predictions import ClassName, LabelMismatch
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.interface import text
from onnxgate_workers.engine.graph.walk import all_nodes
from onnxgate_workers.engine.values import Array


@dataclass(frozen=True)
class ClassHints:
    """What is known of an output's classes, apart from its values."""

    from_policy: Sequence[ClassName] = ()
    from_graph: Sequence[ClassName] = ()
    positive: ClassName | None = None
    may_lack_labels: bool = False
    """A baseline may be older than a class, and then gets that class wrong."""

    @classmethod
    def of(cls, tolerance: Tolerance, from_graph: Sequence[ClassName]) -> Self:
        return cls(tolerance.classes, from_graph, tolerance.positive_class)


def graph_classes(model: OnnxModel) -> list[ClassName]:
    """The classes that the model's `ai.onnx.ml` classifiers name, if they all agree."""
    found: set[tuple[Any, ...]] = {
        (*attribute.ints, *map(text, attribute.strings))
        for node in all_nodes(model.proto)
        if node.domain == "ai.onnx.ml"
        for attribute in node.attribute
        if text(attribute.name).startswith("classlabels_")
    }
    return list(found.pop()) if len(found) == 1 else []


def class_name(value: ClassName) -> ClassName:
    """One form for equal classes: `1`, `1.0` and `true`, or an accent as macOS writes it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return int(value) if float(value).is_integer() else value


def factorize(values: Array) -> tuple[list[ClassName], Array]:
    """The distinct values, and the index of each value among them."""
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.tolist(), codes
    items = values.tolist()  # sorting text would take many times as long
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.intp, len(items))


class ClassColumn:
    """Labels or answers, with their classes in one form."""

    def __init__(self, values: Array) -> None:
        distinct, self._codes = factorize(values)
        self.classes = [class_name(value) for value in distinct]

    def missing_from(self, classes: Iterable[ClassName]) -> list[ClassName]:
        return in_order(set(self.classes) - set(classes))

    def indices_in(self, classes: Sequence[ClassName]) -> Array:
        places = {name: place for place, name in enumerate(classes)}
        return np.array([places[name] for name in self.classes], np.int32)[self._codes]


def positive_index(classes: Sequence[ClassName], chosen: ClassName | None) -> int | None:
    """None where there are more than two classes, and the policy chose none."""
    if chosen is None:
        return classes.index(in_order(classes)[-1]) if len(classes) <= 2 else None
    if class_name(chosen) not in classes:
        raise LabelMismatch(
            f"its classes are {listed(classes)}, and `positive_class` is {listed([chosen])}"
        )
    return classes.index(class_name(chosen))


def in_order(classes: Iterable[ClassName]) -> list[ClassName]:
    return sorted(classes, key=lambda name: (isinstance(name, str), name))


def listed(classes: Iterable[ClassName]) -> str:
    return quoted((str(name)[:80] for name in classes), most=5)
