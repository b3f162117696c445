"""The interface that a team has agreed on, and how a model's names map onto it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Self

from pydantic import field_validator, model_validator

from onnxgate.domain.base import Document, Name
from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.patterns import WILDCARD, matches, select, substitute
from onnxgate.domain.signature import Dimension, Port, Signature, shape_text

_DTYPE_SYNONYMS = {"float": "float32", "double": "float64", "half": "float16"}


class Term(Document):
    """One input or output of the contract, or several."""

    name: Name
    """A name, or a pattern that at least one name must match."""
    dtype: Name | None = None
    """A numpy name such as `float32`, or `string`. Left out, any."""
    shape: list[Dimension] | None = None
    """A number is that size, a name is any dynamic dimension, and null is anything."""
    aliases: list[Name] = []
    """Patterns (`*`, `?`) for names that `standardize_names` turns into this one. If this is
    a pattern, each of its `*` stands for what the same `*` of the alias matches."""

    @field_validator("dtype")
    @classmethod
    def _canonical(cls, dtype: str | None) -> str | None:
        return dtype and _DTYPE_SYNONYMS.get(dtype, dtype)

    @field_validator("shape")
    @classmethod
    def _numbers_are_numbers(cls, shape: list[Dimension] | None) -> list[Dimension] | None:
        if shape is None:
            return None
        sizes = [int(s) if isinstance(s, str) and s.isdecimal() else s for s in shape]
        return [None if isinstance(size, int) and size < 0 else size for size in sizes]

    def fits(self, port: Port) -> bool:
        if self.dtype not in (None, port.dtype):
            return False
        if self.shape is None:
            return True
        return (
            port.shape is not None
            and len(port.shape) == len(self.shape)
            and all(map(_dimension_fits, self.shape, port.shape))
        )


class Contract(Document):
    """A side that is left out is free."""

    inputs: list[Term] | None = None
    outputs: list[Term] | None = None
    files: list[Name] = []
    """Companion files that every version must have. A push always takes them."""
    may_change: list[Name] = []
    """Patterns for the companion files that can change or go without breaking callers."""
    metadata: list[Name] = []
    """Keys of the metadata, or patterns, whose values cannot change without breaking callers."""

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        counts = Counter(term.name for term in (self.inputs or []) + (self.outputs or []))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"the contract names {quoted(repeated)} more than once")
        return self


def violations(contract: Contract, signature: Signature) -> Iterator[str]:
    """Yield each way in which an interface departs from the contract."""
    sides = (
        ("input", contract.inputs, signature.inputs),
        ("output", contract.outputs, signature.outputs),
    )
    for side, terms, ports in sides:
        if terms is None:
            continue
        by_name = {port.name: port for port in ports}
        exact = {term.name for term in terms}
        unclaimed = dict(by_name)
        for term in terms:
            if not (names := select(term.name, by_name)):
                yield f"{side} `{term.name}` is missing"
            for name in names:
                unclaimed.pop(name, None)
                if (name == term.name or name not in exact) and not term.fits(by_name[name]):
                    shape = "" if term.shape is None else shape_text(term.shape)
                    yield f"{side} `{name}` is {by_name[name]}, not {term.dtype or ''}{shape}"
        yield from (f"{side} `{name}` is not in the contract" for name in unclaimed)


def standard_names(side: str, ports: Sequence[Port], terms: Sequence[Term]) -> dict[str, str]:
    """Match ports to terms by name, then by pattern, then by a unique dtype and shape."""
    rules: dict[str, Callable[[Term, Port], bool]] = {
        "its aliases": _has_alias,
        "dtype and shape": Term.fits,
    }
    present = {port.name for port in ports}
    patterns = [term for term in terms if WILDCARD in term.name and term.name not in present]
    terms = [term for term in terms if term not in patterns]
    names = _names_by_pattern(side, ports, patterns)
    names |= {term.name: term.name for term in terms if term.name in present}
    for rule, accepts in rules.items():
        open_terms = [term for term in terms if term.name not in names.values()]
        open_ports = [port for port in ports if port.name not in names]
        for term in open_terms:
            found = [port.name for port in open_ports if accepts(term, port)]
            if len(found) > 1:
                raise StepRefused(
                    f"The contract's {side} `{term.name}` matches {quoted(found)} by {rule}. "
                    "Give it an entry in `aliases` that matches only one."
                )
            if found and found[0] in names:
                raise StepRefused(
                    f"The {side} `{found[0]}` matches both `{names[found[0]]}` and `{term.name}` "
                    f"of the contract by {rule}. Tell them apart with `aliases`."
                )
            names |= dict.fromkeys(found, term.name)
    given = set(names.values())
    if unmatched := [term.name for term in (*terms, *patterns) if not select(term.name, given)]:
        left = ", ".join(f"`{port.name}` ({port})" for port in ports if port.name not in names)
        raise StepRefused(
            f"No {side} matches {quoted(unmatched)} of the contract. Unmatched {side}s of the "
            f"model: {left or 'none'}. Add the model's name to `aliases`."
        )
    return names


def _names_by_pattern(side: str, ports: Sequence[Port], terms: Sequence[Term]) -> dict[str, str]:
    """A port that matches a term's pattern keeps its name. One that matches an alias gets one."""
    names = {}
    for name in (port.name for port in ports):
        found = {name for term in terms if matches(term.name, name)} or {
            substitute(alias, name, term.name)
            for term in terms
            for alias in term.aliases
            if alias.count(WILDCARD) >= term.name.count(WILDCARD) and matches(alias, name)
        }
        if len(found) > 1:
            raise StepRefused(
                f"The contract's aliases give the {side} `{name}` the names "
                f"{quoted(sorted(found))}. Narrow them, so that only one matches."
            )
        if found:
            names[name] = found.pop()
    return names


def _has_alias(term: Term, port: Port) -> bool:
    return any(port.name == alias or fnmatchcase(port.name, alias) for alias in term.aliases)


def _dimension_fits(wanted: Dimension, actual: Dimension) -> bool:
    if isinstance(wanted, str):
        return not isinstance(actual, int)
    return wanted is None or wanted == actual
