"""Read a classifier's output beside its labels.

Whether values are classes, probabilities or logits is decided over all cases together, because a
few logits can look like probabilities.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnxgate_workers.engine.comparison.classes import (
    THRESHOLD,
    are_probabilities,
    as_scores,
    comparable,
    holds_scores,
    is_softmax,
)
from onnxgate_workers.engine.evaluation.class_names import (
    ClassColumn,
    ClassHints,
    class_name,
    in_order,
    listed,
    positive_index,
)
from onnxgate_workers.engine.evaluation.predictions import (
    Classifications,
    ClassName,
    LabelMismatch,
    require_one_each,
    row_count,
)
from onnxgate_workers.engine.values import Array, Value, dtype_text

_MAX_TOTAL = 1.01  # of a row of probabilities, with the rounding of float16
_NEEDS_SCORES = (
    "it gives classes, and `auc`, `average_precision` and `log_loss` need scores. Put them on the "
    "output that has probabilities or logits"
)


@dataclass(frozen=True)
class _Part:
    """One case. `values` has a class, a single number or the best column for each label."""

    form: Literal["classes", "numbers", "columns", "label_matrix"]
    values: Array
    labels: Array
    finite: Array
    width: int = 0
    scores: Array | None = None


class ClassifierReader:
    def __init__(self, hints: ClassHints, *, needs_scores: bool) -> None:
        self._hints = hints
        self._needs_scores = needs_scores
        self._map_keys: list[ClassName] = []
        self._parts: list[_Part] = []

    def add(self, actual: Value, labels: Array, *, is_batch: bool) -> int:
        """Returns the number of rows. `is_batch` says that a vector has one value per row."""
        part = self._read(actual, labels, is_batch)
        if not part.values.size:
            return 0
        self._parts.append(part)
        return row_count(part.values[..., 0] if part.form == "label_matrix" else part.values)

    def finish(self) -> Classifications:
        is_one_hot = all(_is_one_hot(p.labels) for p in self._parts if p.form == "label_matrix")
        parts = [self._resolved(part, is_one_hot) for part in self._parts]
        if len({part.form for part in parts}) > 1:
            raise LabelMismatch("its cases differ in how many values they have for each label")
        if len({part.labels.dtype == object for part in parts}) > 1:
            raise LabelMismatch("some labels are text, and others are numbers")
        sizes = [(row_count(part.values), part.values.size) for part in parts]
        counts = np.repeat([size // rows for rows, size in sizes], [rows for rows, _ in sizes])
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        values = np.concatenate([part.values.ravel() for part in parts])
        labels = np.concatenate([part.labels.ravel() for part in parts])
        finite = np.concatenate([part.finite.ravel() for part in parts])
        unread = Classifications(rows, finite, [], None, labels, values)
        if parts[0].form == "columns":
            return self._from_columns(unread, parts)
        if parts[0].form == "numbers" and not self._are_classes(values[finite]):
            return self._from_numbers(unread)
        return self._from_classes(unread)

    def _read(self, actual: Value, labels: Array, is_batch: bool) -> _Part:
        if scores := as_scores(actual):
            self._map_keys = [class_name(key) for key in scores.classes]
            return self._columns(scores.matrix, labels)
        if not isinstance(actual, np.ndarray):
            raise LabelMismatch("it is neither a tensor nor a sequence of maps")
        if not actual.size or not holds_scores(actual):
            require_one_each(actual, labels)
            return _Part("classes", actual, labels, np.ones(actual.shape, bool))
        if actual.ndim and actual.shape[-1] > 1 and labels.size != actual.size:
            return self._columns(actual, labels)
        require_one_each(actual, labels)
        part = _Part("numbers", actual, labels.reshape(actual.shape), ~np.isnan(actual))
        if actual.ndim == 0 or actual.shape[-1] == 1 or labels.dtype == object:
            return part
        if actual.ndim > 1:
            return replace(part, form="label_matrix")
        is_one_sample = not is_batch and is_softmax(actual) and _is_one_hot(part.labels)
        return self._columns(actual, np.asarray(labels.argmax())) if is_one_sample else part

    def _columns(self, scores: Array, labels: Array) -> _Part:
        best = np.asarray(comparable(scores).argmax(axis=-1), np.int32)
        require_one_each(best, labels)
        finite = np.asarray(~np.isnan(scores).any(axis=-1))
        kept = scores if self._needs_scores else None
        return _Part("columns", best, labels, finite, scores.shape[-1], kept)

    def _resolved(self, part: _Part, is_one_hot: bool) -> _Part:
        """Labels of the scores' shape are one-hot, or else each column is a yes-or-no question."""
        if part.form != "label_matrix":
            return part
        if is_one_hot:
            return self._columns(part.values, np.asarray(part.labels.argmax(axis=-1)))
        return replace(part, form="numbers")

    def _are_classes(self, numbers: Array) -> bool:
        """Whole numbers are classes, though a single tree's probabilities are 0 and 1 too."""
        is_whole = bool((numbers == np.round(numbers)).all())
        return is_whole and not self._hints.from_policy and not self._needs_scores

    def _from_classes(self, unread: Classifications) -> Classifications:
        if self._needs_scores:
            raise LabelMismatch(_NEEDS_SCORES)
        if (unread.answers.dtype == object) != (unread.labels.dtype == object):
            raise LabelMismatch(
                f"it predicts {dtype_text(unread.answers)}, and the labels are "
                f"{dtype_text(unread.labels)}"
            )
        labels = ClassColumn(unread.labels)
        answers = ClassColumn(np.nan_to_num(unread.answers, nan=np.inf))
        seen = {*labels.classes, *answers.classes}
        named = [class_name(name) for name in self._hints.from_policy or self._hints.from_graph]
        if not answers.missing_from(named):
            seen = set(self._covering(named, labels))
        elif seen <= {0, 1}:
            seen = {0, 1}
        elif set(labels.classes).isdisjoint(answers.classes):
            raise LabelMismatch(
                f"it answers {listed(in_order(answers.classes))}, and the labels are "
                f"{listed(in_order(labels.classes))}. Check that they name the model's classes"
            )
        classes = in_order(seen)
        return replace(
            unread,
            classes=classes,
            positive=positive_index(classes, self._hints.positive),
            labels=labels.indices_in(classes),
            answers=answers.indices_in(classes),
        )

    def _from_numbers(self, unread: Classifications) -> Classifications:
        """Each number is the probability or the logit of the second of two classes."""
        numbers, labels = comparable(unread.answers), ClassColumn(unread.labels)
        classes = self._column_names(labels, 2) or in_order({*labels.classes})
        if set(classes) <= {0, 1} and not self._hints.from_policy:
            classes = [0, 1]
        if len(classes) != 2 or any(isinstance(name, float) for name in classes):
            raise LabelMismatch(
                "it gives one number for each label, which is neither a class nor the score of "
                f"one of two classes: the labels are {listed(classes)}. Use `mae`, `rmse` or `r2` "
                "for a regression"
            )
        is_probability = are_probabilities(numbers[unread.finite])
        answers = (numbers > (THRESHOLD if is_probability else 0)).astype(np.int32)
        read = self._named(replace(unread, answers=answers), labels, classes)
        if not self._needs_scores:
            return read
        other = 1 - numbers if is_probability else np.zeros(len(numbers))
        return _with_scores(read, np.stack([other, numbers], axis=1), unread.answers.dtype)

    def _from_columns(self, unread: Classifications, parts: list[_Part]) -> Classifications:
        labels, widths = ClassColumn(unread.labels), {part.width for part in parts}
        classes = self._column_names(labels, max(widths))
        if not classes:
            for part in parts:
                _require_indices(part.labels, part.width)
            classes = list(range(max(widths)))
        read = self._named(unread, labels, classes)
        if not self._needs_scores:
            return read
        if len(widths) > 1:
            raise LabelMismatch("its cases differ in their number of classes")
        scores = np.concatenate([np.reshape(np.asarray(p.scores), (-1, p.width)) for p in parts])
        return _with_scores(read, comparable(scores), scores.dtype)

    def _column_names(self, labels: ClassColumn, width: int) -> list[ClassName]:
        """Empty if nothing names the columns, or if the labels are their indices."""
        if named := self._map_keys or [class_name(name) for name in self._hints.from_policy]:
            if len(named) != width:
                raise LabelMismatch(f"it scores {width} classes, and `classes` names {len(named)}")
            return named
        named = [class_name(name) for name in self._hints.from_graph]
        are_indices = labels.missing_from(named) and not labels.missing_from(range(width))
        return named if len(named) == width and not are_indices else []

    def _named(
        self, unread: Classifications, labels: ClassColumn, columns: list[ClassName]
    ) -> Classifications:
        classes = self._covering(columns, labels)
        positive = positive_index(classes, self._hints.positive)
        return replace(
            unread, classes=classes, positive=positive, labels=labels.indices_in(classes)
        )

    def _covering(self, classes: list[ClassName], labels: ClassColumn) -> list[ClassName]:
        unknown = labels.missing_from(classes)
        if unknown and not self._hints.may_lack_labels:
            kind = " the text" if isinstance(unknown[0], str) else " the number"
            same_kind = isinstance(unknown[0], str) == isinstance(classes[0], str)
            raise LabelMismatch(
                f"its classes are {listed(classes)}, and a label is{'' if same_kind else kind} "
                f"{listed(unknown[:1])}"
            )
        return classes + unknown


def _with_scores(
    read: Classifications, scores: Array, dtype: np.dtype[np.generic]
) -> Classifications:
    """Adds what ranks the entries, and their losses. Both are as scikit-learn computes them."""
    with np.errstate(all="ignore"):
        if are_probabilities(scores[read.finite]):
            least = np.finfo(np.float64 if dtype == np.float64 else np.float32).eps
            # Or a model that gives every class a 1 would have no loss.
            totals = scores.sum(axis=1, keepdims=True)
            probabilities, absent = scores / np.where(totals > _MAX_TOTAL, totals, 1), 0.0
        else:
            # Logarithms keep the order of large logits, whose probabilities would all be 1.
            margins = scores - scores[:, ::-1] if scores.shape[1] == 2 else None
            scores = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
            probabilities, absent, least = np.exp(scores), -np.inf, np.finfo(np.float64).eps
            scores = scores if margins is None else margins
    extra = ((0, 0), (0, len(read.classes) - scores.shape[1]))
    of_label = np.pad(probabilities, extra)[np.arange(len(scores)), read.labels]
    losses = -np.log(np.clip(of_label, float(least), 1 - float(least)))
    return replace(read, scores=np.pad(scores, extra, constant_values=absent), losses=losses)


def _is_one_hot(labels: Array) -> bool:
    return are_probabilities(labels) and bool(np.allclose(comparable(labels).sum(axis=-1), 1))


def _require_indices(labels: Array, count: int) -> None:
    if labels.dtype == object:
        raise LabelMismatch(
            "it gives scores, and the labels are text. Name the columns with `classes` in the "
            "policy, or label each class by its index"
        )
    numbers = comparable(labels)
    if (wrong := (numbers != np.round(numbers)) | (numbers < 0) | (numbers >= count)).any():
        raise LabelMismatch(
            f"its classes are 0 to {count - 1}, and a label is {numbers[wrong].flat[0]:g}"
        )
