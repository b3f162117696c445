"""The confusion matrix, and the rows behind a metric."""

from itertools import repeat
from typing import Any

import numpy as np

from onnxgate_workers.engine.comparison.output_comparison import MAX_WRONG_ROWS
from onnxgate_workers.engine.evaluation.predictions import Classifications, Residuals
from onnxgate_workers.engine.values import Array

_MAX_MATRIX_CLASSES = 100
_WORST_RESIDUALS = 100


def classifier_figures(
    ours: Classifications, theirs: Classifications | None, names: Array, *, list_all: bool
) -> dict[str, Any]:
    """`wrong_rows` has the rows that went from right to wrong, then with `list_all` the others."""
    wrong = _is_wrong(ours)
    newly = _first_of_each_row(ours, wrong & ~_is_wrong(theirs) if theirs else wrong & False)
    every = _first_of_each_row(ours, wrong)
    others = every[~np.isin(ours.rows[every], ours.rows[newly])]
    shown = (np.concatenate([newly, others]) if list_all else newly)[:MAX_WRONG_ROWS]
    return {
        "positive_class": None if ours.positive is None else str(ours.positive_class),
        "confusion_matrix": _confusion_matrix(ours),
        "wrong": len(every),
        "right_to_wrong": len(newly) if theirs else None,
        "wrong_rows": _rows(
            names[ours.rows[shown]].tolist(),
            _class_texts(ours)[ours.labels[shown]].tolist(),
            _answer_texts(ours, shown),
            _answer_texts(theirs, shown) if theirs else None,
        ),
    }


def regressor_figures(ours: Residuals, theirs: Residuals | None, names: Array) -> dict[str, Any]:
    """`wrong_rows` has the rows whose error grew most, or with no baseline the largest errors."""
    before = np.nan_to_num(theirs.absolute, nan=np.inf) if theirs else 0
    with np.errstate(invalid="ignore"):
        growth = np.nan_to_num((ours.absolute - before) / ours.counts, nan=np.inf)
    largest = growth.max(axis=1)
    rows = np.argsort(-largest, kind="stable")[:_WORST_RESIDUALS]
    rows = rows[largest[rows] > 0]
    targets = growth[rows].argmax(axis=1)

    def texts(values: Array) -> list[str]:
        return [f"{value:.6g}" for value in values[rows, targets]]

    baseline = texts(theirs.answers) if theirs else None
    listed = _rows(names[rows].tolist(), texts(ours.labels), texts(ours.answers), baseline)
    return {"wrong_rows": listed}


def _rows(
    names: list[str], labels: list[str], answers: list[str], baseline: list[str] | None
) -> list[dict[str, str | None]]:
    columns = zip(names, labels, answers, baseline or repeat(None), strict=False)
    return [dict(zip(("case", "label", "answer", "baseline"), row, strict=True)) for row in columns]


def _confusion_matrix(data: Classifications) -> dict[str, Any] | None:
    """A row for each label and a column for each answer, of the classes that occur."""
    present = np.union1d(data.labels, data.answers)
    if (size := len(present)) > _MAX_MATRIX_CLASSES:
        return None
    cells = np.searchsorted(present, data.labels) * size + np.searchsorted(present, data.answers)
    return {
        "classes": _class_texts(data)[present].tolist(),
        "counts": np.bincount(cells, minlength=size * size).reshape(size, size).tolist(),
    }


def _is_wrong(data: Classifications) -> Array:
    return np.asarray((data.labels != data.answers) | ~data.finite)


def _first_of_each_row(data: Classifications, chosen: Array) -> Array:
    entries = np.flatnonzero(chosen)
    return entries[np.diff(data.rows[entries], prepend=-1) > 0]


def _class_texts(data: Classifications) -> Array:
    return np.array([str(name)[:80] for name in data.classes], object)


def _answer_texts(data: Classifications, entries: Array) -> list[str]:
    return list(np.where(data.finite[entries], _class_texts(data)[data.answers[entries]], "NaN"))
