"""Which versions count as published: all that serving routes offer, and that a consumer sees."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, exists, func, or_, select, true, tuple_
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import LATEST
from onnxgate.domain.blocks import Blocked
from onnxgate.domain.errors import Conflict, NotFound
from onnxgate.domain.policy import Policy
from onnxgate.registry.catalog.blockers import blockers_by_model, find_blockers
from onnxgate.registry.catalog.lookup import (
    SERVING,
    WAS_SERVED,
    find_model,
    find_version,
    model_not_found,
)
from onnxgate.store.tables.catalog import Model, PolicyRevision, Version
from onnxgate.store.tables.publishing import Alias, AliasMove

#: True of the versions that an alias serves now.
AT_AN_ALIAS = (
    exists()
    .where(Alias.model_id == Version.model_id, Alias.version == Version.number, SERVING)
    .correlate_except(Alias)
)


def servable(session: Session, models: ColumnElement[bool]) -> ColumnElement[bool]:
    """True of those versions of these models that were published, and are not withdrawn."""
    # An earlier release let an alias serve the edit of a withdrawn version. Upgrading keeps it.
    withdrawn = _blocked(session, models, Blocked.is_withdrawn)
    return WAS_SERVED & Version.deleted_at.is_(None) & (~withdrawn | AT_AN_ALIAS)


def visible(session: Session, actor: Actor, models: ColumnElement[bool]) -> ColumnElement[bool]:
    """True of those versions of these models that the actor may see."""
    return servable(session, models) if actor.sees_only_published else Version.deleted_at.is_(None)


def latest_published(
    session: Session, models: ColumnElement[bool], *, approved_only: bool
) -> dict[int, int]:
    """By model id, the newest published version that was not rejected, rolled back or unpublished.

    With `approved_only`, a policy that asks for approvals limits it to the aliases that need them.
    """
    moves = select(func.max(AliasMove.id)).where(AliasMove.model_id == Version.model_id)
    if approved_only:
        moves = moves.where(at_approved_alias(session, models))
    later = aliased(AliasMove)
    unpublished = exists().where(
        later.model_id == AliasMove.model_id,
        later.version == AliasMove.version,
        later.alias == AliasMove.alias,
        later.kind == "unpublish",
        later.id > AliasMove.id,
    )
    given = moves.where(AliasMove.kind != "unpublish", AliasMove.version == Version.number)
    left = moves.where(AliasMove.kind == "rollback", AliasMove.previous_version == Version.number)
    last_given, last_left = (
        query.correlate(Version).scalar_subquery() for query in (given.where(~unpublished), left)
    )
    rejected = _blocked(session, models, Blocked.is_rejected)
    newest = (
        select(Version.number)
        .where(Version.model_id == Model.id, servable(session, models), ~rejected)
        .where(last_given > func.coalesce(last_left, 0))
        .order_by(Version.number.desc())
        .limit(1)
    )
    found = session.execute(select(Model.id, newest.scalar_subquery()).where(models))
    return {model_id: number for model_id, number in found if number}


def at_approved_alias(session: Session, models: ColumnElement[bool]) -> ColumnElement[bool]:
    """True of the moves of aliases that require approvals, or of all where no alias does."""
    policies = select(Model.id, PolicyRevision.document).where(
        models,
        PolicyRevision.model_id == Model.id,
        PolicyRevision.revision == Model.policy_revision,
    )
    approved = [
        (model_id, alias)
        for model_id, document in session.execute(policies)
        for alias in Policy.model_validate(document).approved_aliases
    ]
    if not approved:
        return true()
    return or_(
        AliasMove.model_id.not_in({model_id for model_id, _ in approved}),
        tuple_(AliasMove.model_id, AliasMove.alias).in_(approved),
    )


def find_visible_model(session: Session, actor: Actor, name: str) -> Model:
    """To a consumer, a model with nothing published does not exist."""
    model = find_model(session, actor, name, "consumer")
    if actor.sees_only_published:
        published = servable(session, Model.id == model.id)
        if not session.scalar(select(exists().where(Version.model_id == model.id, published))):
            raise model_not_found(name)
    return model


def find_visible(session: Session, actor: Actor, model: Model, ref: int | str) -> Version:
    """Any version for a reader, and a published one for a consumer."""
    if actor.sees_only_published:
        return find_servable(session, actor, model, ref)
    return find_version(session, model, ref)


def find_servable(session: Session, actor: Actor, model: Model, ref: int | str) -> Version:
    if ref == LATEST:
        return find_latest(session, model, approved_only=actor.sees_only_published)
    version = find_version(session, model, ref)
    this = (Version.model_id == model.id) & (Version.number == version.number)
    if session.scalar(select(exists().where(this, servable(session, Model.id == model.id)))):
        return version
    subject = f"Version {ref} of `{model.name}`"
    if actor.sees_only_published:
        raise NotFound("not_published", f"{subject} is not published.")
    cause = withdrawal_of(session, version) or f"{subject} was never published."
    raise Conflict(
        "not_published",
        f"{cause} So it is not served. Its files can still be downloaded, for debugging.",
    )


def find_latest(session: Session, model: Model, *, approved_only: bool) -> Version:
    if latest := latest_published(session, Model.id == model.id, approved_only=approved_only):
        return session.get_one(Version, (model.id, latest[model.id]))
    raise NotFound("version_not_found", f"`{model.name}` has no published version to serve.")


def withdrawal_of(session: Session, version: Version) -> str | None:
    """A sentence on the withdrawal that applies to a version, if one does."""
    blocks = find_blockers(session, version.model_id)[version.number]
    return next((each.as_warning().detail for each in blocks if each.is_withdrawn()), None)


def _blocked(
    session: Session, models: ColumnElement[bool], how: Callable[[Blocked], bool]
) -> ColumnElement[bool]:
    keys = [
        (model_id, number)
        for model_id, blockers in blockers_by_model(session, select(Model.id).where(models)).items()
        for number, blocks in blockers.items()
        if any(map(how, blocks))
    ]
    return tuple_(Version.model_id, Version.number).in_(keys)
