"""Find rows by the names that callers use, within the scope of their token."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, select, true, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from onnxgate.domain.auth import ALL_MODELS, Actor, Role
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import NotFound, quoted
from onnxgate.domain.lineage import LineageEntry
from onnxgate.registry.paging import whole_number
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias


def find_model(session: Session, actor: Actor, name: str) -> Model:
    actor.require("reader", name)
    if (model := session.scalar(select(Model).where(Model.name == name))) is None:
        raise _no_model(name)
    return model


def lock_model(session: Session, actor: Actor, name: str, role: Role = "writer") -> Model:
    """Every change to a model or to its rows starts here, so changes happen one at a time."""
    actor.require(role, name)
    if (model := _locked(session, Model.name == name)) is None:
        raise _no_model(name)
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
    if (alias := session.get(Alias, (model.id, name))) is None:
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
    for model_id, name, version in session.execute(query.order_by(Alias.move_id)):
        found[model_id][name] = version
    return found


def ancestry(version: Version) -> ColumnElement[bool]:
    """True of a version and of each of its ancestors."""
    same_model = Version.model_id == version.model_id
    columns = select(Version.number, Version.parent).where(same_model)
    ancestors = columns.where(Version.number == version.number).cte(recursive=True)
    ancestors = ancestors.union_all(columns.join(ancestors, Version.number == ancestors.c.parent))
    return same_model & Version.number.in_(select(ancestors.c.number))


def versions_with_same_digest(version: Version) -> Select[int]:
    """The numbers of the versions that have this one's bytes, its own among them."""
    return select(Version.number).where(
        Version.model_id == version.model_id, Version.digest == version.digest
    )


def lineage_entries(session: Session, which: ColumnElement[bool]) -> list[LineageEntry]:
    """Oldest first."""
    columns = (Version.number, Version.root, Version.parent, Version.identities)
    rows = session.execute(select(*columns).where(which).order_by(Version.number))
    return [LineageEntry(**row._asdict()) for row in rows]


def in_scope(actor: Actor, name: InstrumentedAttribute[Any]) -> ColumnElement[bool]:
    if actor.models == ALL_MODELS:
        return true()
    pattern = actor.models.replace("_", r"\_").replace("*", "%").replace("?", "_")
    return name.like(pattern, escape="\\")


def _locked(session: Session, which: ColumnElement[bool]) -> Model | None:
    statement = update(Model).where(which).values(stamp=Model.stamp + 1, updated_at=now())
    return session.scalar(statement.returning(Model).execution_options(populate_existing=True))


def _no_model(name: str) -> NotFound:
    return NotFound("model_not_found", f"There is no model `{name}`. Push a file to create it.")
