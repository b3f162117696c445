"""What a withdrawal or a rejection blocks, and who may publish in spite of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from onnxgate.domain.errors import Reason
from onnxgate.domain.provenance import Provenance, Relative

BlockKind = Literal["withdrawn", "rejected"]


class Relation(Enum):
    """How a blocked version is related to the one that was withdrawn or rejected."""

    DERIVED = auto()
    """It is that version, has its bytes, or comes from them. Nobody can publish it."""
    SAME_GRAPHS = auto()
    """The same, but with other companions or more graphs. An approver can publish it directly."""
    EXACT_COPY = auto()
    """It differs from a withdrawn version by bit-for-bit steps. It can be published directly."""


@dataclass(frozen=True)
class Block:
    """A withdrawal, or a rejection that was not lifted."""

    kind: BlockKind
    version: int
    comment: str
    actor: str = ""
    """Who rejected it."""

    @property
    def key(self) -> tuple[str, int]:
        return self.kind, self.version


@dataclass(frozen=True)
class Blocked:
    """One block, as it applies to one version."""

    number: int
    block: Block
    relation: Relation
    overridden: bool = False
    """Whether someone who was allowed to has published the version in spite of it."""
    was_served: bool = False

    @property
    def stops_serving(self) -> bool:
        """An exact copy is only kept from being published by a job, or by a rollback."""
        if self.relation is Relation.SAME_GRAPHS:
            return not (self.overridden or self._is_an_earlier_release)
        return self.relation is Relation.DERIVED

    @property
    def _is_an_earlier_release(self) -> bool:
        """To reject a new tokenizer must not take the release with the old one out of service."""
        is_earlier = self.block.kind == "rejected" and self.number < self.block.version
        return is_earlier and self.was_served

    def is_withdrawn(self) -> bool:
        return self.stops_serving and self.block.kind == "withdrawn"

    def is_rejected(self) -> bool:
        return self.stops_serving and self.block.kind == "rejected"

    def yields_to(self, *, direct: bool, approver: bool) -> bool:
        if self.relation is Relation.SAME_GRAPHS:
            return direct and approver
        return direct and self.relation is Relation.EXACT_COPY

    def as_warning(self) -> Reason:
        block, subject = self.block, f"Version {self.number}"
        if self.number != block.version:
            subject += f" {_RELATIONS[self.relation]} version {block.version}, which"
        comment = f" ({block.comment})" if block.comment else ""
        if block.kind == "withdrawn":
            return Reason("withdrawn", f"{subject} was withdrawn{comment}.")
        return Reason("rejected", f"{subject} was rejected by {block.actor}{comment}.")

    def as_obstacle(self) -> Reason:
        warning, fix = self.as_warning(), _FIXES.get(self.relation, "")
        if self.block.kind == "rejected":
            fix += " An approver can lift the rejection."
        return replace(warning, detail=warning.detail + fix)


_RELATIONS = {
    Relation.DERIVED: "is a copy or a descendant of",
    Relation.SAME_GRAPHS: "has other files, but takes its graphs from",
    Relation.EXACT_COPY: "differs only by bit-for-bit steps from",
}
_FIXES = {
    Relation.SAME_GRAPHS: " Only an approver can publish it, with `onnxgate publish`.",
    Relation.EXACT_COPY: " If the fault was in those steps, publish it with `onnxgate publish`.",
}


def stopped_by(blocks: Sequence[Blocked]) -> BlockKind | None:
    """What keeps a version from being served. A withdrawal comes first, since it is final."""
    if any(each.is_withdrawn() for each in blocks):
        return "withdrawn"
    return "rejected" if any(each.is_rejected() for each in blocks) else None


def worth_telling(blocks: Sequence[Blocked]) -> list[Blocked]:
    """The closest withdrawal, since it is final, and each rejection, since each must be lifted."""
    withdrawals = sorted(
        (each for each in blocks if each.block.kind == "withdrawn"),
        key=lambda each: (each.relation.value, abs(each.number - each.block.version)),
    )
    return withdrawals[:1] + [each for each in blocks if each.block.kind == "rejected"]


def blocked_versions(blocks: Sequence[Block], relatives: Sequence[Relative]) -> Iterator[Blocked]:
    """Yield each version that each block applies to, with their closest relation."""
    by_files = Provenance(relatives, lambda relative: relative.digest)
    by_graphs = Provenance.of_graphs(relatives)
    for block in blocks:
        related = {
            Relation.EXACT_COPY: (
                by_graphs.exact_copies(block.version) if block.kind == "withdrawn" else set()
            ),
            Relation.SAME_GRAPHS: by_graphs.derived(block.version),
            Relation.DERIVED: by_files.derived(block.version),
        }
        closest = {number: relation for relation, numbers in related.items() for number in numbers}
        yield from (Blocked(number, block, relation) for number, relation in closest.items())
