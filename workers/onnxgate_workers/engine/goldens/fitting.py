"""Fit raw cases to a version's names, types and shapes, or say why they don't fit."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import Invalid, quoted, suggestion
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port, shape_text
from onnxgate_workers.engine.goldens.conversion import (
    Unconvertible,
    converted,
    is_class_scores,
    tensor_of,
)
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.goldens.raw import (
    SLICE_PREFIX,
    RawCase,
    ReadContext,
    bad_goldens,
    labelled_output,
)
from onnxgate_workers.engine.values import (
    Array,
    Value,
    Values,
    dtype_text,
    leaves,
    non_finite_kinds,
)

_MAX_NAME_LENGTH = 200


class Fitter:
    def __init__(self, context: ReadContext, classes: Sequence[object]) -> None:
        """`classes` are those that the model's classifier names, in its order."""
        self._context = context
        self._classes = classes
        self._signature = context.signature

    def fit(self, raw: RawCase) -> GoldenCase:
        raw.name = _printable(raw.name)
        named = self._named(raw)
        inputs = self._typed(named, "Input", named.inputs, self._context.inputs)
        case = replace(
            named,
            inputs=inputs,
            outputs=self._typed(named, "Output", named.outputs, self._context.outputs),
            labels={name: _labels(raw.name, named.labels[name]) for name in sorted(named.labels)},
            slices={
                _printable(str(name)): _slice(raw.name, name, values, inputs)
                for name, values in named.slices.items()
            },
            rows=None if raw.rows is None else np.array(list(map(_printable, raw.rows)), object),
        )
        _require_whole_rows(case)
        return case

    def _named(self, raw: RawCase) -> GoldenCase:
        """The case in the version's names, with its values still as they were given."""
        refusals = []
        for names in self._context.name_mappings:
            try:
                return self._named_by(raw, names)
            except Invalid as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _named_by(self, raw: RawCase, names: Pairing) -> GoldenCase:
        slices = dict(raw.slices)
        inputs = _resolve(raw.name, "input", raw.inputs, names.inputs, self._signature.inputs)
        outputs = _resolve(raw.name, "output", raw.outputs, names.outputs, self._signature.outputs)
        label_names = names.outputs | {ANY_OUTPUT: ANY_OUTPUT}
        labels = _resolve(raw.name, "output", raw.labels, label_names, self._signature.outputs)
        for key, value in raw.unassigned.items():
            output = labelled_output(key)
            if key in names.inputs:
                inputs[names.inputs[key]] = value
            elif key in names.outputs:
                outputs[names.outputs[key]] = value
            elif key.startswith(SLICE_PREFIX):
                slices[key.removeprefix(SLICE_PREFIX)] = value
            elif output is not None and output in label_names:
                labels[label_names[output]] = value
            else:
                raise _unknown(raw.name, "input or output", key, [*names.inputs, *names.outputs])
        for port in self._signature.inputs:
            if port.dtype.startswith("optional"):
                inputs.setdefault(port.name, None)
        if missing := [port.name for port in self._signature.inputs if port.name not in inputs]:
            raise bad_goldens(f"Case `{raw.name}` lacks the input {quoted(missing)}.")
        rest = GoldenCase(
            raw.name,
            generated=raw.generated,
            rows=raw.rows,
            unlabelled=raw.unlabelled,
            titles=raw.titles,
        )
        return replace(
            rest.renamed(names), inputs=inputs, outputs=outputs, labels=labels, slices=slices
        )

    def _typed(
        self, case: GoldenCase, role: str, values: Mapping[str, Any], ports: Mapping[str, Port]
    ) -> Values:
        present = [port for port in ports.values() if port.name in values]
        return {port.name: self._value(case, role, values[port.name], port) for port in present}

    def _value(self, case: GoldenCase, role: str, given: Any, port: Port) -> Value:
        what, dtype = f"{role} `{port.name}`", port.dtype
        if case.rows is not None and isinstance(given, dict):  # a ZipMap's columns
            dtype = dtype.removeprefix("sequence<").replace(">>", ">")
        elif is_class_scores(port) and isinstance(given, np.ndarray):  # as from `predict_proba`
            if given.shape[1:] != (len(self._classes),):
                raise bad_goldens(
                    f"{what} of case `{case.name}` has the shape {shape_text(given.shape)}. Give "
                    f"it a column for each of the classes {quoted(map(str, self._classes))}."
                )
            given = [dict(zip(self._classes, row, strict=True)) for row in given]
        try:
            value = converted(given, dtype)
        except Unconvertible as cause:
            raise bad_goldens(f"{what} of case `{case.name}` {cause}.") from None
        if not isinstance(value, np.ndarray):
            return value
        if isinstance(given, np.ndarray) and (before := dtype_text(given)) != dtype_text(value):
            self._context.note(f"{what} was converted from {before} to {port.dtype}.")
        shape = value.shape if case.rows is None else (1, *value.shape[1:])
        if role == "Input" and not port.accepts(shape):
            batched = " It may lack a batch dimension." if port.accepts((1, *shape)) else ""
            raise bad_goldens(
                f"{what} of case `{case.row_name(0)}` has the shape {shape_text(shape)}, and the "
                f"model takes {shape_text(port.shape)}.{batched}"
            )
        return value


def _resolve(
    case: str,
    role: str,
    values: Mapping[str | int, Any],
    names: Mapping[str, str],
    ports: Sequence[Port],
) -> dict[str, Any]:
    resolved = {}
    for key, value in values.items():
        if isinstance(key, int) and key >= len(ports):
            raise bad_goldens(f"Case `{case}` has {role} {key}; the model has only {len(ports)}.")
        if isinstance(key, str) and key not in names:
            raise _unknown(case, role, key, list(names))
        name = ports[key].name if isinstance(key, int) else names[key]
        if name in resolved and [port.name for port in ports].count(name) < 2:
            raise bad_goldens(f"Case `{case}` has {role} `{name}` twice, by name and by position.")
        resolved[name] = value
    return resolved


def _labels(case: str, given: Any) -> Value:
    try:
        labels = tensor_of(given)
    except Unconvertible as cause:
        raise bad_goldens(f"The label array of case `{case}` {cause}.") from None
    if kinds := non_finite_kinds(labels):
        raise bad_goldens(f"The labels of case `{case}` hold {kinds[0]}. Leave unknown ones out.")
    return labels


def _slice(case: str, name: str, given: Any, inputs: Values) -> Array:
    """One value for the whole case, or a vector with one for each sample of its batch."""
    try:
        values = tensor_of(given)
    except Unconvertible as cause:
        raise bad_goldens(f"The slice `{name}` of case `{case}` {cause}.") from None
    samples = {
        len(value) for value in inputs.values() if isinstance(value, np.ndarray) and value.ndim
    }
    if values.ndim and values.size == len(values) and values.size in samples:
        return values.ravel()
    if values.size != 1:
        raise bad_goldens(
            f"The slice `{name}` of case `{case}` has the shape {shape_text(values.shape)}. Give "
            "it one value for the whole case, or one for each sample of the batch."
        )
    return values.reshape(())


def _require_whole_rows(case: GoldenCase) -> None:
    """A download's `case.json` may have been edited, or its files replaced."""
    parts = (case.inputs, case.outputs, case.labels, case.slices, case.unlabelled)
    values = (value for part in parts for value in part.values() if case.rows is not None)
    sizes = {tensor.shape[:1] for value in values for _, tensor in leaves(value)}
    titled = ((case.inputs.get(name), len(titles)) for name, titles in case.titles.items())
    if sizes - {(case.count,)} or any(not n or np.asarray(value).size % n for value, n in titled):
        raise bad_goldens(
            f"The values of case `{case.name}` do not have the rows and columns that its "
            "`case.json` lists. Download the revision again, or remove that file."
        )


def _printable(name: str) -> str:
    """A case's name is shown in reports and terminals."""
    if name.isascii() and name.isprintable():
        return " ".join(name.split())[:_MAX_NAME_LENGTH]
    name = unicodedata.normalize("NFC", " ".join(storable(name).split()))[:_MAX_NAME_LENGTH]
    return "".join("\ufffd" if unicodedata.category(each) == "Cc" else each for each in name)


def _unknown(case: str, role: str, name: str, known: list[str]) -> Invalid:
    hint = " Name the arrays: np.savez(path, **feed)." if name.startswith("arr_") else ""
    return bad_goldens(
        f"Case `{case}` holds `{name}`, which is not an {role} of the model."
        f"{suggestion(name, known)} The model has {quoted(known)}.{hint}"
    )
