"""Steps that change the names of inputs and outputs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from onnxgate.domain.base import Name
from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.steps.base import BaseStep, Effect

_MAX_SHOWN = 8


class Rename(BaseStep):
    """Rename values, all pairs at once, at every place where a name is used.

    If an internal value or weight already has one of the new names, it gets a numbered name.
    """

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["rename"]
    names: Annotated[dict[Name, Name], Field(min_length=1)]
    """Old name → new name. If the old name is a pattern, each `*` in the new name stands for what
    the same `*` matched."""

    def in_words(self) -> str:
        pairs = [f"`{old}` to `{new}`" for old, new in self.names.items()]
        more = f" and {len(pairs) - _MAX_SHOWN} more" if len(pairs) > _MAX_SHOWN else ""
        return f"Renamed {', '.join(pairs[:_MAX_SHOWN])}{more}"


def refuse_merges(names: Mapping[str, str], fixed: Iterable[str]) -> None:
    """Refuse renames that give two values one name. `fixed` are those that cannot move aside."""
    holders = defaultdict(list)
    for old in dict.fromkeys([*names, *fixed]):
        holders[names.get(old, old)].append(old)
    for new, olds in holders.items():
        if len(olds) > 1:
            raise StepRefused(f"{quoted(olds)} would all be called `{new}`. Use distinct names.")


class StandardizeNames(BaseStep):
    """Rename inputs and outputs to the policy's contract, or else to `input_N` and `output_N`.

    Inputs that have an initializer are left alone. An input that is also an output is split
    with an Identity.
    """

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["standardize_names"]

    def in_words(self) -> str:
        return "Standardized the names of inputs and outputs"
