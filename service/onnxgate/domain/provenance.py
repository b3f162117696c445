"""Which versions come from which: by edits, and by having the same bytes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from onnxgate.domain.steps import Effect, stored_step_effect

#: A version's number, or a digest.
_Node = int | str


@dataclass(frozen=True)
class Relative:
    number: int
    parent: int | None
    root: int
    digest: str
    graphs_digest: str
    steps: Mapping[str, list[dict[str, Any]]]
    """By graph."""
    extends: Sequence[str] = ()
    """The `graphs_digest` of each earlier version to whose graphs this one only adds."""


class Provenance:
    """Bytes that were made from other bytes come from them, even if they are uploaded again."""

    def __init__(self, relatives: Iterable[Relative], digest_of: Callable[[Relative], str]) -> None:
        self._relatives = sorted(relatives, key=lambda relative: relative.number)
        self._digests = {relative.number: digest_of(relative) for relative in self._relatives}
        self._sources: dict[_Node, list[_Node]] = defaultdict(list)
        self._derived: dict[_Node, list[_Node]] = defaultdict(list)
        made = set()
        for relative in self._relatives:
            digest = self._digests[relative.number]
            self._link(relative.number, digest)
            if relative.parent is not None:
                self._link(relative.number, relative.parent)
            # An edit that returns to earlier bytes is not their source.
            if (relative.root, digest) not in made:
                made.add((relative.root, digest))
                self._link(digest, relative.number)

    @classmethod
    def of_graphs(cls, relatives: Sequence[Relative]) -> Self:
        """By the graphs' bytes alone, so that an added file or graph changes nothing."""
        provenance = cls(relatives, lambda relative: relative.graphs_digest)
        for relative in relatives:
            for digest in relative.extends:
                provenance._link(relative.number, digest)
        return provenance

    def sources(self, number: int) -> set[str]:
        """The digest of a version, and of all that it comes from."""
        return {node for node in _reached(self._sources, number) if isinstance(node, str)}

    def derived(self, number: int) -> set[int]:
        """The versions that have this one's bytes, or come from them."""
        reached = _reached(self._derived, self._digests[number])
        return {node for node in reached if isinstance(node, int)}

    def exact_copies(self, number: int) -> set[int]:
        """The versions that differ from this one only by steps that keep outputs bit for bit."""
        recipe = self._recipes[number]
        return {other for other, its_recipe in self._recipes.items() if its_recipe == recipe}

    @cached_property
    def _recipes(self) -> dict[int, Hashable]:
        """For each version, an upload's digest and the other steps that were applied to it."""
        by_digest: dict[str, tuple[str, ...]] = {}
        for relative in self._relatives:
            digest = self._digests[relative.number]
            start = by_digest[self._digests[relative.parent]] if relative.parent else (digest,)
            steps = (
                f"{graph} {step!r}"
                for graph, own in relative.steps.items()
                for step in own
                if stored_step_effect(step) != Effect.EXACT
            )
            by_digest.setdefault(digest, (*start, *steps))
        return {number: by_digest[digest] for number, digest in self._digests.items()}

    def _link(self, node: _Node, source: _Node) -> None:
        self._sources[node].append(source)
        self._derived[source].append(node)


def _reached(edges: Mapping[_Node, list[_Node]], start: _Node) -> set[_Node]:
    reached, pending = {start}, [start]
    while pending:
        new = set(edges.get(pending.pop(), ())) - reached
        reached |= new
        pending += new
    return reached
