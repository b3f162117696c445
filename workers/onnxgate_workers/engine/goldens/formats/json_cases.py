"""`{"cases": [{"name", "inputs", "outputs", "labels"}]}`, a bare list of cases, or one case."""

from typing import Any

from onnxgate.domain.errors import quoted, suggestion
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate_workers.engine.goldens.raw import RawCase, bad_goldens

_KEYS = ("name", "inputs", "outputs", "labels")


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
    if isinstance(case, dict) and (unknown := [key for key in case if key not in _KEYS]):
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
    return RawCase("" if name is None else str(name), case["inputs"], outputs or {}, labels)
