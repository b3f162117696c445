"""Follow inputs and outputs across renames, so that goldens need not be uploaded again."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Self

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid, quoted
from onnxgate.domain.signature import Signature


class Identities(Record):
    """For each name of a version's interface, a key that its whole lineage shares.

    An upload's keys are its names. A rename moves a key to the new name, and a tensor that an
    edit exposes gets a key of its own.
    """

    inputs: dict[str, str]
    optional_inputs: dict[str, str] = {}
    outputs: dict[str, str]

    @classmethod
    def of_upload(cls, signature: Signature) -> Self:
        return cls(
            inputs={port.name: port.name for port in signature.inputs},
            optional_inputs={port.name: port.name for port in signature.optional_inputs},
            outputs={port.name: port.name for port in signature.outputs},
        )

    @property
    def all_inputs(self) -> dict[str, str]:
        return self.inputs | self.optional_inputs

    def names(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.inputs), frozenset(self.outputs)

    def keys(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.inputs.values()), frozenset(self.outputs.values())


class Pairing(Record):
    """Names in one version → names in another. A tensor with no counterpart is left out."""

    inputs: dict[str, str]
    outputs: dict[str, str]

    def then(self, onward: "Pairing") -> "Pairing":
        return Pairing(
            inputs=_compose(self.inputs, onward.inputs),
            outputs=_compose(self.outputs, onward.outputs),
        )

    def inverse(self) -> "Pairing":
        return Pairing(inputs=_invert(self.inputs), outputs=_invert(self.outputs))


class LineageEntry(Record):
    """A version's place in its lineage."""

    number: int
    root: int
    parent: int | None
    identities: Identities
    was_served: bool = False


def pair_relatives(source: Identities, target: Identities) -> Pairing:
    return Pairing(
        inputs=_compose(source.all_inputs, _invert(target.all_inputs)),
        outputs=_compose(source.outputs, _invert(target.outputs)),
    )


def pair_versions(source: Sequence[LineageEntry], target: Sequence[LineageEntry]) -> Pairing:
    """Map one version's names to another's. Each is given with its ancestors after it.

    Where two lineages first have the same names, those are taken to mean the same tensors.
    """
    if source[0].root == target[0].root:
        return pair_relatives(source[0].identities, target[0].identities)
    ours, theirs = ([entry.identities for entry in lineage] for lineage in (source, target))
    return Pairing(
        inputs=_pair_by_shared_names([e.all_inputs for e in ours], [e.all_inputs for e in theirs]),
        outputs=_pair_by_shared_names([e.outputs for e in ours], [e.outputs for e in theirs]),
    )


def _pair_by_shared_names(
    source: Sequence[dict[str, str]], target: Sequence[dict[str, str]]
) -> dict[str, str]:
    def oldest_of_each_naming(lineage: Sequence[dict[str, str]]) -> list[dict[str, str]]:
        oldest: dict[frozenset[str], dict[str, str]] = {}
        for keys in reversed(lineage):
            oldest.setdefault(frozenset(keys), keys)
        return list(oldest.values())

    meetings = product(oldest_of_each_naming(source), oldest_of_each_naming(target))
    ours, theirs = max(meetings, key=lambda pair: len(pair[0].keys() & pair[1].keys()))
    at_meeting = _compose(source[0], _invert(ours))
    return _compose(at_meeting, _compose(theirs, _invert(target[0])))


def pair_goldens(
    owner: LineageEntry, family: Sequence[LineageEntry], lineage: Sequence[LineageEntry]
) -> Pairing:
    """Map the golden set's names to a candidate's.

    The goldens use the names of `owner`, and `family` is its whole lineage, oldest first.
    `lineage` is the candidate, then its ancestors.
    """
    candidate = lineage[0]
    if owner.root == candidate.root:
        return pair_relatives(owner.identities, candidate.identities)

    renamed = [member for member in family if member.identities.keys() == owner.identities.keys()]
    found = [
        (theirs, _pair_through(owner, theirs, ours, candidate))
        for ours in lineage
        for theirs in renamed
        if ours.identities.names() == theirs.identities.names()
    ]
    if not found:
        raise _no_match(renamed, candidate)
    # The owner's earlier names count only where neither its own nor a descendant's match.
    descendants = _with_descendants(owner, family)
    matches = [match for match in found if match[0].number in descendants] or found
    # Likewise the names of a relative that no caller has ever used.
    matches = [m for m in matches if m[0].was_served or m[0].number == owner.number] or matches
    first, pairing = matches[0]
    for theirs, other in matches:
        if other != pairing:
            how = f"both version {first.number} and version {theirs.number}"
            if first is theirs:
                how = f"version {first.number} both before and after the renames"
            raise Invalid(
                "ambiguous_names",
                f"The names match {how}, and the two disagree on which tensor is which. Upload "
                "goldens for this version with `replace`.",
            )
    return pairing


def _with_descendants(ancestor: LineageEntry, family: Iterable[LineageEntry]) -> set[int]:
    numbers = {ancestor.number}
    for member in family:
        if member.parent in numbers:
            numbers.add(member.number)
    return numbers


def _pair_through(
    owner: LineageEntry, theirs: LineageEntry, ours: LineageEntry, candidate: LineageEntry
) -> Pairing:
    return pair_relatives(owner.identities, theirs.identities).then(
        pair_relatives(ours.identities, candidate.identities)
    )


def _no_match(known: Iterable[LineageEntry], candidate: LineageEntry) -> Invalid:
    inputs, outputs = candidate.identities.names()

    def distance(member: LineageEntry) -> int:
        their_inputs, their_outputs = member.identities.names()
        return len(inputs ^ their_inputs) + len(outputs ^ their_outputs)

    nearest = min(known, key=distance)
    their_inputs, their_outputs = nearest.identities.names()
    differences = {
        "lacks input": their_inputs - inputs,
        "has new input": inputs - their_inputs,
        "lacks output": their_outputs - outputs,
        "has new output": outputs - their_outputs,
    }
    found = "; ".join(f"{how} {quoted(sorted(n))}" for how, n in differences.items() if n)
    return Invalid(
        "unmatched_names",
        f"The goldens don't fit this interface: against version {nearest.number} it {found}. "
        "Rename them to match, or upload goldens for this version with `replace`.",
    )


def _compose(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    return {key: second[middle] for key, middle in first.items() if middle in second}


def _invert(mapping: Mapping[str, str]) -> dict[str, str]:
    return {value: key for key, value in mapping.items()}
