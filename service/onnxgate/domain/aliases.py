"""Which aliases a model may have, and the order in which a version is promoted through them."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from onnxgate.domain.base import AliasName, Document
from onnxgate.domain.errors import Reason, quoted, suggestion


class AliasRule(Document):
    after: AliasName | None = None
    """Only a version that this other alias has served, and was not rolled back from."""


def _can_be_followed(rules: dict[str, AliasRule]) -> dict[str, AliasRule]:
    for name, rule in rules.items():
        if twin := _twin(name, rules):
            raise ValueError(f"`{name}` and `{twin}` differ only in case")
        if rule.after and rule.after not in rules:
            raise ValueError(f"`{name}` comes after `{rule.after}`, which is not declared")
    try:
        TopologicalSorter({name: [r.after] for name, r in rules.items() if r.after}).prepare()
    except CycleError as cycle:
        raise ValueError(f"`after` forms a circle: {quoted(cycle.args[1])}") from None
    return rules


DeclaredAliases = Annotated[
    # In YAML, `staging:` with nothing after it is null.
    dict[AliasName, Annotated[AliasRule, BeforeValidator(lambda v: {} if v is None else v)]],
    AfterValidator(_can_be_followed),
]


def promotion_order(declared: Mapping[str, AliasRule], after: str | None = None) -> list[str]:
    """Each alias, followed at once by those that come after it."""
    following = (name for name, rule in declared.items() if rule.after == after)
    return [each for name in following for each in (name, *promotion_order(declared, name))]


def name_faults(
    name: str, declared: Mapping[str, AliasRule] | None, known: Collection[str]
) -> Iterator[Reason]:
    """Yield why an alias may not be called so. `known` are served, or named by the policy."""
    if declared is not None and name not in declared:
        yield Reason(
            "undeclared_alias",
            f"The policy does not declare the alias `{name}`. It declares {quoted(declared)}."
            + suggestion(name, declared),
        )
    elif name not in known and (twin := _twin(name, known)):
        yield Reason("similar_alias", f"`{name}` differs only in case from the alias `{twin}`.")


def _twin(name: str, names: Collection[str]) -> str | None:
    same = (other for other in sorted(names) if other.casefold() == name.casefold())
    return next((other for other in same if other != name), None)
