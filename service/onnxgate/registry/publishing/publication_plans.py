"""What publishing a version at each alias would do, before anyone asks for it."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.aliases import promotion_order
from onnxgate.domain.auth import Actor
from onnxgate.domain.baselines import PRODUCTION
from onnxgate.domain.errors import Reason
from onnxgate.domain.publishing import awaits_only_approval, left_after_check
from onnxgate.registry.catalog.approvers import counted_approvers
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.catalog.lookup_tables import record_missing_tables
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.alias_update import AliasUpdate
from onnxgate.registry.publishing.aliases import served_version
from onnxgate.registry.publishing.publication_requests import open_requests
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias

#: No alias can have this name, so it stands for any that does not exist yet.
_ANY_NEW_ALIAS = "*"

Way = Literal["served", "direct", "requested", "after_check", "refused"]


@dataclass(frozen=True)
class AliasPlan:
    alias: str
    serves: int | None
    last_version: int | None
    """The version whose callers count, even if the alias was unpublished since."""
    way: Way
    obstacles: list[Reason]
    """All but the breaking changes, which the publisher may allow."""
    breaking_changes: list[str]


@dataclass(frozen=True)
class PublicationPlan:
    aliases: list[AliasPlan]
    """Those that exist or that the policy names, in the order of promotion."""
    new_alias: AliasPlan | None
    """None if the policy declares all aliases."""
    approvers: list[str]
    """Those whose approval would lapse with a new check."""

    @property
    def possible(self) -> list[AliasPlan]:
        return [each for each in self._others if each.way in ("direct", "after_check")]

    @property
    def shared_obstacles(self) -> list[Reason]:
        """Those that apply at every alias."""
        lists = [each.obstacles for each in self._others] or [[]]
        return [reason for reason in lists[0] if all(reason in each for each in lists)]

    @property
    def _others(self) -> list[AliasPlan]:
        return [each for each in (*self.aliases, self.new_alias) if each and each.way != "served"]


def publication_plan(registry: Registry, actor: Actor, name: str, number: int) -> PublicationPlan:
    record_tables_to_compare(registry, actor, name, number)
    with registry.read() as session:
        model = find_model(session, actor, name, "writer")
        version, policy = find_version(session, model, number), policy_of(session, model)
        if policy.aliases is not None:
            names = promotion_order(policy.aliases)
        else:
            existing = session.scalars(select(Alias.name).filter_by(model_id=model.id))
            names = sorted({*existing, *policy.named_aliases}, key=lambda n: (n != PRODUCTION, n))
        requested = {j.publish_alias for j in open_requests(session, model) if j.version == number}

        def plan(alias: str) -> AliasPlan:
            return _alias_plan(session, actor, model, version, alias, alias in requested)

        return PublicationPlan(
            aliases=[plan(alias) for alias in names],
            new_alias=plan(_ANY_NEW_ALIAS) if policy.aliases is None else None,
            approvers=sorted(counted_approvers(session, model, version)),
        )


def record_tables_to_compare(registry: Registry, actor: Actor, name: str, ref: int) -> None:
    with registry.read() as session:
        model = find_model(session, actor, name)
        model_id, number = model.id, find_version(session, model, ref).number
    record_missing_tables(registry, model_id, number)


def _alias_plan(
    session: Session, actor: Actor, model: Model, version: Version, alias: str, is_requested: bool
) -> AliasPlan:
    update = AliasUpdate(session, model, version, alias, allow_breaking=True)
    serves, obstacles = served_version(update.alias), update.obstacles(actor)
    way: Way
    if serves == version.number:
        way, obstacles = "served", []
    elif not obstacles:
        way = "direct"
    elif is_requested and awaits_only_approval(obstacles):
        way = "requested"
    else:
        way = "refused" if left_after_check(update.obstacles_to_request()) else "after_check"
    last = update.alias.version if update.alias else None
    return AliasPlan(alias, serves, last, way, obstacles, update.breaking_changes)
