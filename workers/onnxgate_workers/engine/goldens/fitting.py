"""Fit raw cases to a version's names, types and shapes, or say why they don't fit."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import Invalid, quoted, suggestion
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port, shape_text
from onnxgate_workers.engine.goldens.conversion import Unconvertible, converted, tensor_of
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens, labelled_output
from onnxgate_workers.engine.values import Value, Values, dtype_text, non_finite_kinds

_MAX_NAME_LENGTH = 200


class Fitter:
    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._signature = context.signature

    def fit(self, raw: RawCase) -> GoldenCase:
        raw.name = _printable(raw.name)
        inputs, outputs, labels = self._named(raw)
        return GoldenCase(
            raw.name,
            inputs=self._typed(raw.name, "Input", inputs, self._context.inputs),
            outputs=self._typed(raw.name, "Output", outputs, self._context.outputs),
            labels={name: _labels(raw.name, labels[name]) for name in sorted(labels)},
            generated=raw.generated,
        )

    def _named(self, raw: RawCase) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        refusals = []
        for names in self._context.name_mappings:
            try:
                return self._named_by(raw, names)
            except Invalid as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _named_by(
        self, raw: RawCase, names: Pairing
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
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
            elif output is not None and output in label_names:
                labels[label_names[output]] = value
            else:
                raise _unknown(raw.name, "input or output", key, [*names.inputs, *names.outputs])
        for port in self._signature.inputs:
            if port.dtype.startswith("optional"):
                inputs.setdefault(port.name, None)
        if missing := [port.name for port in self._signature.inputs if port.name not in inputs]:
            raise bad_goldens(f"Case `{raw.name}` lacks the input {quoted(missing)}.")
        return inputs, outputs, labels

    def _typed(
        self, case: str, role: str, values: Mapping[str, Any], ports: Mapping[str, Port]
    ) -> Values:
        present = [port for port in ports.values() if port.name in values]
        return {port.name: self._value(case, role, values[port.name], port) for port in present}

    def _value(self, case: str, role: str, given: Any, port: Port) -> Value:
        what = f"{role} `{port.name}`"
        try:
            value = converted(given, port.dtype)
        except Unconvertible as cause:
            raise bad_goldens(f"{what} of case `{case}` {cause}.") from None
        if not isinstance(value, np.ndarray):
            return value
        if isinstance(given, np.ndarray) and (before := dtype_text(given)) != dtype_text(value):
            self._context.note(f"{what} was converted from {before} to {port.dtype}.")
        if role == "Input" and not port.accepts(value.shape):
            batched = " It may lack a batch dimension." if port.accepts((1, *value.shape)) else ""
            raise bad_goldens(
                f"{what} of case `{case}` has the shape {shape_text(value.shape)}, and the "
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


def _printable(name: str) -> str:
    """A case's name is shown in reports and terminals."""
    name = unicodedata.normalize("NFC", " ".join(storable(name).split()))[:_MAX_NAME_LENGTH]
    return "".join("\ufffd" if unicodedata.category(each) == "Cc" else each for each in name)


def _unknown(case: str, role: str, name: str, known: list[str]) -> Invalid:
    hint = " Name the arrays: np.savez(path, **feed)." if name.startswith("arr_") else ""
    return bad_goldens(
        f"Case `{case}` holds `{name}`, which is not an {role} of the model."
        f"{suggestion(name, known)} The model has {quoted(known)}.{hint}"
    )
