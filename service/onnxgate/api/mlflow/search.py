"""MLflow's filters and sort orders, applied to entities in their JSON form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from operator import eq, ge, gt, itemgetter, le, lt, ne
from typing import Any

from onnxgate.domain.errors import Malformed, quoted

Entity = dict[str, Any]

_STRING = r"""(?:'[^']*'|"[^"]*")"""
_CLAUSE = re.compile(
    rf"""\s*(?:(?P<kind>tags?|attributes?|attr)\.)?(?P<key>`[^`]+`|"[^"]+"|[\w.-]+)
    \s*(?P<operator>[!<>]=|[=<>]|\b(?:I?LIKE|(?:NOT\s+)?IN)\b)
    \s*(?P<value>{_STRING}|[0-9]{{1,18}}|\(\s*{_STRING}(?:\s*,\s*{_STRING})*\s*\))
    \s*(?:AND\s+(?=\S)|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_COMPARISONS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_GLOB_OF_LIKE = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
_PROMPT_TAG = "mlflow.prompt.is_prompt"
_NUMERIC = "version"


@dataclass(frozen=True)
class Clause:
    is_tag: bool
    key: str
    operator: str
    values: list[str]

    def matches(self, entity: Entity) -> bool:
        if not self.is_tag:
            return self._accepts(entity[self.key])
        tags = {tag["key"]: tag["value"] for tag in entity["tags"]}
        if self.key == _PROMPT_TAG:  # clients add this to every search, to leave prompts out
            return self._accepts("false")
        return self.key in tags and self._accepts(tags[self.key])

    def _accepts(self, found: str) -> bool:
        wanted = self.values[0]
        match self.operator:
            case "IN":
                return found in self.values
            case "NOT IN":
                return found not in self.values
            case "LIKE":
                return fnmatchcase(found, wanted.translate(_GLOB_OF_LIKE))
            case "ILIKE":
                return fnmatchcase(found.lower(), wanted.lower().translate(_GLOB_OF_LIKE))
        numeric = not self.is_tag and self.key == _NUMERIC
        sides = (int(found), int(wanted)) if numeric else (found, wanted)
        return bool(_COMPARISONS[self.operator](*sides))


def parse_filter(text: str, fields: Mapping[str, str]) -> list[Clause]:
    """`fields` gives the entity's key for each attribute that a filter may name."""
    clauses, position, text = [], 0, text.strip()
    while position < len(text):
        match = _CLAUSE.match(text, position)
        if (clause := match and _clause(match, fields)) is None:
            raise Malformed(
                "unsupported_filter",
                f"onnxgate does not support this filter from `{text[position:]}` on. Compare "
                f"{quoted(fields)} or `tags.KEY` with a quoted value by =, !=, LIKE, ILIKE, IN or "
                "NOT IN, and join comparisons with AND.",
            )
        assert match is not None
        clauses.append(clause)
        position = match.end()
    return clauses


def only_name(clauses: Sequence[Clause]) -> str | None:
    """The one model that a filter can match, if it names one."""
    names = (c.values[0] for c in clauses if (c.is_tag, c.key, c.operator) == (False, "name", "="))
    return next(names, None)


def sort(entities: list[Entity], order_by: Sequence[str], fields: Mapping[str, str]) -> None:
    for order in reversed(order_by):
        match = re.fullmatch(r"\s*(\w+)(?:\s+(ASC|DESC))?\s*", order, re.IGNORECASE)
        if match is None or match[1] not in fields:
            raise Malformed(
                "unsupported_order", f"Cannot order by `{order}`. Use one of {quoted(fields)}."
            )
        key = fields[match[1]]
        entities.sort(
            key=(lambda entity: int(entity[_NUMERIC])) if key == _NUMERIC else itemgetter(key),
            reverse=(match[2] or "").upper() == "DESC",
        )


def _clause(match: re.Match[str], fields: Mapping[str, str]) -> Clause | None:
    is_tag = (match["kind"] or "").lower().startswith("tag")
    key, operator = match["key"].strip('`"'), " ".join(match["operator"].upper().split())
    values = [text[1:-1] for text in re.findall(_STRING, match["value"])] or [match["value"]]
    if not is_tag and not (key := fields.get(key, "")):
        return None
    if match["value"].startswith("(") != operator.endswith("IN"):
        return None
    if not is_tag and key == _NUMERIC:
        valid = all(re.fullmatch("[0-9]{1,18}", value) for value in values)
    else:
        valid = operator[0] not in "<>"
    return Clause(is_tag, key, operator, values) if valid else None
