"""One probe, and what became of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.values import Values

#: A golden case; an input like one; one under half its length; one unlike any; or one past the
#: candidate's tables.
Reach = Literal["sample", "near", "short", "far", "beyond_table"]


@dataclass(frozen=True)
class Probe:
    how: str
    """How the input was made, as a phrase for the report."""
    feed: Values
    """In the control's names."""
    reach: Reach = "near"
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The dimensions that were changed."""
    varies: str | None = None
    """The only input that differs from the first sample."""
    batch: str | None = None
    """In the test for mixing, a letter for each sample, such as `ABB`."""

    @cached_property
    def digest(self) -> str:
        return GoldenCase("", self.feed).inputs_digest().hex()[:16]


#: Each item lists alternatives, of which the first that the control runs is used.
Family = Iterator[Iterable[Probe]]
#: The control's outputs, or None if it fails or they are not finite.
TryControl = Callable[[Probe], Values | None]


@dataclass
class Trial:
    """A probe that counts, with both results in the control's names."""

    probe: Probe
    expected: Values
    seconds: float = 0
    """How long the control took."""
    restart: bool = False
    """Whether the control's random numbers started again before it."""
    actual: Values = field(default_factory=dict)
    error: str | None = None
    """Why the candidate gave no outputs."""
