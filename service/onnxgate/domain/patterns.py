"""Patterns for the names in a graph: `*` stands for any text.

Exporters put `[`, `]` and `?` into names, so these are not shell patterns.
"""

import re
from collections.abc import Collection

WILDCARD = "*"


def captures(pattern: str, name: str) -> tuple[str, ...] | None:
    """What each `*` stands for, or None if the name does not match. Earlier ones take least."""
    first, *rest = map(re.escape, pattern.split(WILDCARD))
    # Atomic groups keep the time linear, however many wildcards there are.
    groups = [f"(?>(.*?){text})" for text in rest[:-1]] + [f"(.*){text}" for text in rest[-1:]]
    found = re.fullmatch("".join([first, *groups]), name, re.DOTALL)
    return found.groups() if found else None


def matches(pattern: str, name: str) -> bool:
    return captures(pattern, name) is not None


def select(pattern: str, names: Collection[str]) -> list[str]:
    """The names that match, in their order. A name that exists as written is never a pattern."""
    return [pattern] if pattern in names else [name for name in names if matches(pattern, name)]


def substitute(pattern: str, name: str, template: str) -> str:
    """The template, with each `*` replaced by what the same `*` of the pattern matches."""
    first, *rest = template.split(WILDCARD)
    texts = captures(pattern, name) or ()
    return first + "".join(text + part for text, part in zip(texts, rest, strict=False))
