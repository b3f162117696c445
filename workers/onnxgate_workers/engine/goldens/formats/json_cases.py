"""`{"cases": [{"name", "inputs", "outputs", "labels", "slices"}]}`, a bare list, or one case."""

from typing import Any

from onnxgate.domain.errors import quoted, suggestion
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate_workers.engine.goldens.raw import SLICE_PREFIX, RawCase, bad_goldens

_KEYS = ("name", "inputs", "outputs", "labels", "slices")


def recognizes(document: Any) -> bool:
    if isinstance(document, dict) and "cases" in document:
        return True
    first = document[0] if isinstance(document, list) and document else document
    inputs = first.get("inputs") if isinstance(first, dict) else None
    return isinstance(inputs, dict) and "polygraphy_class" not in inputs


def read(document: Any, what: str) -> list[RawCase]:
    cases = document.get("cases", [document]) if isinstance(document, dict) else document
    if not isinstance(cases, list):
        raise bad_goldens(f'"cases" in {what} must be a list.')
    return [_case(case, f"Case {number} of {what}") for number, case in enumerate(cases)]


def _case(case: Any, where: str) -> RawCase:
    keys = list(case) if isinstance(case, dict) else []
    prefixed = [key for key in keys if key.startswith(SLICE_PREFIX)]
    if unknown := [key for key in keys if key not in _KEYS and key not in prefixed]:
        raise bad_goldens(
            f"{where} has the unknown key {quoted(unknown)}.{suggestion(unknown[0], _KEYS)} "
            f"A case has {quoted(_KEYS)}."
        )
    if not isinstance(case, dict) or not isinstance(case.get("inputs"), dict):
        raise bad_goldens(f'{where} has no "inputs" object.')
    name, outputs, labels = case.get("name"), case.get("outputs"), case.get("labels")
    if not isinstance(outputs, dict | None):
        raise bad_goldens(f'{where} must have its "outputs" as an object keyed by output name.')
    if not isinstance(labels, dict):
        labels = {} if labels is None else {ANY_OUTPUT: labels}
    if not isinstance(slices := case.get("slices") or {}, dict):
        raise bad_goldens(f'{where} must have its "slices" as an object keyed by name.')
    return RawCase(
        "" if name is None else str(name),
        case["inputs"],
        outputs or {},
        labels,
        unassigned={key: case[key] for key in prefixed},
        slices=slices,
    )
