"""Find rows by the names that callers use, within the scope of their token."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, exists, select, true, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from onnxgate.domain.auth import ALL_MODELS, Actor, Role
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import NotFound, quoted
from onnxgate.domain.lineage import LineageEntry
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.registry.paging import whole_number
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, PolicyRevision, Version
from onnxgate.store.tables.publishing import Alias, AliasMove

#: True of the aliases that serve their version.
SERVING = Alias.unpublished_at.is_(None)
#: True of the versions that an alias has ever served.
WAS_SERVED = (
    exists()
    .where(AliasMove.model_id == Version.model_id, AliasMove.version == Version.number)
    .correlate_except(AliasMove)
)


def find_model(session: Session, actor: Actor, name: str, role: Role = "reader") -> Model:
    actor.require(role, name)
    if (model := session.scalar(select(Model).where(_is_named(name)))) is None:
        raise model_not_found(name)
    return model


def lock_model(session: Session, actor: Actor, name: str, role: Role = "writer") -> Model:
    """Every change to a model or to its rows starts here, so changes happen one at a time."""
    actor.require(role, name)
    if (model := _locked(session, _is_named(name))) is None:
        raise model_not_found(name)
    return model


def lock_model_by_id(session: Session, model_id: int) -> Model:
    model = _locked(session, Model.id == model_id)
    assert model is not None
    return model


def find_version(
    session: Session, model: Model, ref: int | str, *, deleted_too: bool = False
) -> Version:
    """`ref` is a number, an alias or `latest`."""
    versions = select(Version).where(Version.model_id == model.id)
    if ref == LATEST:
        newest = versions.where(Version.deleted_at.is_(None)).order_by(Version.number.desc())
        version = session.scalar(newest.limit(1))
    elif (number := whole_number(str(ref))) is not None:
        version = session.get(Version, (model.id, number))
    else:
        version = session.get(Version, (model.id, find_alias(session, model, str(ref)).version))
    if version is None or (version.deleted_at and not deleted_too):
        state = "was deleted" if version else "does not exist"
        raise NotFound("version_not_found", f"Version {ref} of `{model.name}` {state}.")
    return version


def find_alias(session: Session, model: Model, name: str) -> Alias:
    if (alias := session.get(Alias, (model.id, name))) is None or alias.unpublished_at:
        raise NotFound(
            "alias_not_found",
            f"Nothing is published at `{model.name}@{name}`. Its aliases are: "
            f"{quoted(aliases_of(session, model))}.",
        )
    return alias


def aliases_of(session: Session, model: Model) -> dict[str, int]:
    return aliases_by_model(session, [model])[model.id]


def aliases_by_model(session: Session, models: Sequence[Model]) -> dict[int, dict[str, int]]:
    """Each model's aliases, in the order of their last moves."""
    found: dict[int, dict[str, int]] = {model.id: {} for model in models}
    query = select(Alias.model_id, Alias.name, Alias.version).where(Alias.model_id.in_(found))
    for model_id, name, version in session.execute(query.where(SERVING).order_by(Alias.move_id)):
        found[model_id][name] = version
    return found


def baseline_aliases(session: Session, model: Model) -> dict[str, int]:
    return baseline_aliases_by_model(session, [model])[model.id]


def baseline_aliases_by_model(
    session: Session, models: Sequence[Model]
) -> dict[int, dict[str, int]]:
    """Like `aliases_by_model`, after the last version of each unpublished alias.

    So unpublishing removes no baseline.
    """
    found: dict[int, dict[str, int]] = {model.id: {} for model in models}
    query = select(Alias.model_id, Alias.name, Alias.version).join(Version)
    query = query.where(Alias.model_id.in_(found), Version.deleted_at.is_(None))
    for model_id, name, version in session.execute(query.order_by(SERVING, Alias.move_id)):
        found[model_id][name] = version
    return found


def policy_document(session: Session, model: Model, revision: int | None) -> dict[str, Any]:
    row = session.get(PolicyRevision, (model.id, revision)) if revision else None
    return row.document if row else {}


def ancestry(version: Version) -> ColumnElement[bool]:
    """True of a version and of each of its ancestors."""
    same_model = Version.model_id == version.model_id
    columns = select(Version.number, Version.parent).where(same_model)
    ancestors = columns.where(Version.number == version.number).cte(recursive=True)
    ancestors = ancestors.union_all(columns.join(ancestors, Version.number == ancestors.c.parent))
    return same_model & Version.number.in_(select(ancestors.c.number))


def lineage_entries(
    session: Session, which: ColumnElement[bool], graph: str = LONE_GRAPH
) -> list[LineageEntry]:
    """Oldest first. The versions must have that graph."""
    columns = (Version.number, Version.root, Version.parent, Version.identities, Version.parts)
    query = select(*columns, WAS_SERVED.label("was_served")).where(which)
    entries = []
    for row in session.execute(query.order_by(Version.number)):
        own = next((part.identities for part in row.parts if part.name == graph), row.identities)
        entries.append(LineageEntry(**row._asdict() | {"identities": own}))
    return entries


def in_scope(actor: Actor, name: InstrumentedAttribute[Any]) -> ColumnElement[bool]:
    if actor.models == ALL_MODELS:
        return true()
    pattern = actor.models.replace("_", r"\_").replace("*", "%").replace("?", "_")
    return name.like(pattern, escape="\\")


def _is_named(name: str) -> ColumnElement[bool]:
    return (Model.name == name) & Model.deleted_at.is_(None)


def _locked(session: Session, which: ColumnElement[bool]) -> Model | None:
    statement = update(Model).where(which).values(stamp=Model.stamp + 1, updated_at=now())
    return session.scalar(statement.returning(Model).execution_options(populate_existing=True))


def model_not_found(name: str) -> NotFound:
    return NotFound("model_not_found", f"There is no model `{name}`. Push a file to create it.")
