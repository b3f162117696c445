"""What every golden format is read into, and what its reader may know of the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import Invalid
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port, Signature
from onnxgate_workers.engine.values import Array

LABEL_KEYS = ("labels", "label")
SLICE_PREFIX = "slices/"
_MAX_NOTES = 50


@dataclass
class RawCase:
    """Values by name, or by position where the file gives them none. See `GoldenCase`."""

    name: str
    inputs: dict[str | int, Any] = field(default_factory=dict)
    outputs: dict[str | int, Any] = field(default_factory=dict)
    labels: dict[str | int, Any] = field(default_factory=dict)
    unassigned: dict[str, Any] = field(default_factory=dict)
    """Values that only the signature can assign to inputs, outputs, labels or slices."""
    generated: bool = False
    slices: dict[str, Any] = field(default_factory=dict)
    rows: Array | None = None
    unlabelled: dict[str, Array] = field(default_factory=dict)
    titles: dict[str, list[str]] = field(default_factory=dict)


class ReadContext:
    """The version that cases are read for, and the notes that its user should see.

    Each of `other_names` maps names that a file may use instead to the version's own.
    """

    def __init__(self, signature: Signature, other_names: Sequence[Pairing] = ()) -> None:
        self.signature = signature
        self.inputs = {port.name: port for port in signature.inputs + signature.optional_inputs}
        self.outputs = {port.name: port for port in signature.outputs}
        own = Pairing(inputs={n: n for n in self.inputs}, outputs={n: n for n in self.outputs})
        self.name_mappings = [own, *other_names]
        self.notes: list[str] = []

    def has_tensor(self, name: str) -> bool:
        return any(name in names.inputs or name in names.outputs for names in self.name_mappings)

    def ports_named(self, names: Pairing) -> tuple[dict[str, Port], dict[str, Port]]:
        """The inputs and the outputs under one name mapping."""
        return (
            {name: self.inputs[own] for name, own in names.inputs.items()},
            {name: self.outputs[own] for name, own in names.outputs.items()},
        )

    def note(self, sentence: str) -> None:
        sentence = storable(sentence)
        if sentence not in self.notes and len(self.notes) < _MAX_NOTES:
            self.notes.append(sentence)


def labelled_output(key: str) -> str | None:
    """For `labels/scores`, `scores`; for `labels`, any output; for other keys, None."""
    prefix, _, output = key.partition("/")
    return (output or ANY_OUTPUT) if prefix in LABEL_KEYS else None


def bad_goldens(detail: str) -> Invalid:
    return Invalid("bad_goldens", storable(detail))
