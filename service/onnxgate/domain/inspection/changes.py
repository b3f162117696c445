"""The differences between two models, as the API returns them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from onnxgate.domain.base import Label, Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.parts import GraphChoice

Part = Literal["inputs", "outputs", "model", "opsets", "metadata", "nodes", "values", "weights"]
PARTS: tuple[Part, ...] = get_args(Part)
DEFAULT_LIMIT = 1000
MAX_LIMIT = 1_000_000

_SINGULAR = {"model": "model property", "metadata": "metadata entry"}
_PLURAL = {"model": "model properties", "metadata": "metadata entries"}


class DiffRequest(GraphChoice):
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT
    """The maximum number of changes to list per part."""
    other_model: Label | None = None
    """The model that `other` is a version of, if it is not the same."""


class Change(Record):
    kind: Extensible[Literal["added", "removed", "renamed", "changed"]]
    name: str
    """Its name in the second model, if it is there."""
    aspect: str | None = None
    """What changed about it, such as `type`, `values` or `attribute axis`."""
    before: str | None = None
    after: str | None = None
    graph: str | None = None
    """The graph that it is in, if there are several."""

    def __str__(self) -> str:
        return f"{self.graph}: {self._in_words()}" if self.graph else self._in_words()

    def _in_words(self) -> str:
        if self.kind == "renamed":
            return f"renamed `{self.before}` to `{self.after}`"
        if self.kind != "changed":
            what = self.after or self.before
            return f"{self.kind} `{self.name}`" + (f": {what}" if what else "")
        aspect = f" ({self.aspect})" if self.aspect else ""
        sides = f": {self.before} → {self.after}" if self.before or self.after else ""
        return f"changed `{self.name}`{aspect}{sides}"


class FileChange(Change):
    lines: list[str] = []
    """A unified diff, if both files are small and are text."""


class Diff(Record):
    """From a first model to a second. A node that reads a renamed value has not changed."""

    summary: str
    counts: dict[Extensible[Part], dict[str, int]] = {}
    """The numbers in the summary: for each part, how many things were added, changed and so on."""
    identical: bool
    """Whether no difference was found."""
    breaking_changes: list[str]
    """Why a caller of the first could not call the second."""
    inputs: list[Change]
    outputs: list[Change]
    model: list[Change]
    """IR version, producer, local functions and the like."""
    opsets: list[Change]
    metadata: list[Change]
    nodes: list[Change]
    values: list[Change]
    """Internal values that were renamed."""
    weights: list[Change]
    """Initializers, and Constants too large to show as an attribute."""
    files: list[FileChange] = []
    """Companion files, and graphs that only one version has. No limit applies."""
    omitted: dict[Extensible[Part], int]
    """For each part, the number of changes that the limit left out."""
    unchanged_nodes: int
    unchanged_weights: int

    def parts(self) -> Iterator[tuple[Part, list[Change]]]:
        """The parts that have changes, in reading order."""
        return ((part, changes) for part in PARTS if (changes := getattr(self, part)))


def counts_of(changes: Sequence[Change]) -> dict[str, int]:
    """A thing that changed in two aspects counts once."""
    distinct = dict.fromkeys(
        (_verb(change), change.name if change.kind == "changed" else index)
        for index, change in enumerate(changes)
    )
    return dict(Counter(verb for verb, _ in distinct))


def summary_of(counts: Mapping[Part, Mapping[str, int]]) -> str:
    """Such as "1 input renamed, 2 nodes added."."""
    phrases = []
    for part in PARTS:
        for verb, count in counts.get(part, {}).items():
            noun = _SINGULAR.get(part, part[:-1]) if count == 1 else _PLURAL.get(part, part)
            phrases.append(f"{count:,} {noun} {verb}")
    return f"{', '.join(phrases) or 'No differences'}."


def _verb(change: Change) -> str:
    """To callers, an output is unchanged if only its producer changed."""
    return "rewired" if change.aspect == "source" else change.kind
