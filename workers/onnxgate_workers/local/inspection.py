"""Inspect and compare local files."""

from collections.abc import Mapping
from typing import Any

from onnxgate.domain.documents.validation import validate
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.findings import Inspection, target_check
from onnxgate.domain.inspection.listing import graph_view
from onnxgate.domain.inspection.structure import Structure
from onnxgate.domain.targets import TargetProfile
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.inspection.advice import advise
from onnxgate_workers.engine.inspection.structure import structure_of
from onnxgate_workers.local.reading import PathLike, model_files


def inspect(
    path: PathLike,
    *,
    search: str = "",
    limit: int | None = None,
    target: str | Mapping[str, Any] | TargetProfile | None = None,
) -> Inspection:
    """A model's structure, the advice on it, and whether it suits `target`.

    `search` keeps the nodes, values and initializers that match, and `limit` the first of each.
    """
    if isinstance(target, Mapping):
        target = validate(TargetProfile, target, "the profile")
    model = OnnxModel.open(model_files(path))
    graph = graph_view(_structure(model), q=search, limit=limit)
    suitability = None if target is None else target_check(target, graph.needs)
    return Inspection(**dict(graph), advice=advise(model), target=suitability)


def diff(first: PathLike, second: PathLike, *, limit: int = DEFAULT_LIMIT) -> Diff:
    """What differs from `first` to `second`, with at most `limit` changes of each part."""
    old, new = (_structure(OnnxModel.open(model_files(path))) for path in (first, second))
    return compare(old, new, limit)


def _structure(model: OnnxModel) -> Structure:
    return structure_of(model, WeightScanner(model))
