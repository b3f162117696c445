"""Create, search, read and describe models."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.auth import SYSTEM, Actor
from onnxgate.domain.base import model_name
from onnxgate.domain.models import ModelChanges, ModelSearch, ModelView
from onnxgate.domain.paging import Page
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import aliases_by_model, find_model, in_scope, lock_model
from onnxgate.registry.catalog.status import version_statuses
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import one_page
from onnxgate.store.database import upsert
from onnxgate.store.tables.catalog import Model, PolicyRevision, Version


def lock_or_create_model(registry: Registry, session: Session, actor: Actor, name: str) -> Model:
    actor.require("writer", model_name(name))
    insert = upsert(session, Model).values(name=name).on_conflict_do_nothing()
    created = session.scalar(insert.returning(Model.id))
    model = lock_model(session, actor, name)
    if created:
        events.record(session, "model.created", actor.name, model)
        if registry.default_policy is not None:
            document = registry.default_policy.model_dump(mode="json", exclude_unset=True)
            model.policy_revision = 1
            session.add(
                PolicyRevision(model_id=model.id, revision=1, document=document, author=SYSTEM.name)
            )
    return model


def list_models(registry: Registry, actor: Actor, search: ModelSearch) -> Page[ModelView]:
    query = select(Model).where(Model.last_version > 0, in_scope(actor, Model.name))
    if search.q:
        texts = (Model.name, Model.description)
        name, description = (text.icontains(search.q, autoescape=True) for text in texts)
        query = query.where(name | description)
    if search.cursor:
        query = query.where(Model.name > search.cursor)
    with registry.read() as session:
        models, cursor = one_page(session, query.order_by(Model.name), search, lambda m: m.name)
        return Page(items=model_views(session, models), next_cursor=cursor)


def get_model(registry: Registry, actor: Actor, name: str) -> ModelView:
    with registry.read() as session:
        return model_views(session, [find_model(session, actor, name)])[0]


def update_model(registry: Registry, actor: Actor, name: str, changes: ModelChanges) -> ModelView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        if changes.description is not None:
            model.description = changes.description
        model.tags = merged_tags(model.tags, changes.tags)
        events.record(
            session, "model.updated", actor.name, model, **changes.model_dump(exclude_defaults=True)
        )
        return model_views(session, [model])[0]


def merged_tags(tags: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**tags, **changes}.items() if value is not None}


def model_views(session: Session, models: Sequence[Model]) -> list[ModelView]:
    newest = (
        select(Version.number)
        .where(Version.model_id == Model.id, Version.deleted_at.is_(None))
        .order_by(Version.number.desc())
        .limit(1)
        .scalar_subquery()
    )
    keys = session.execute(select(Model.id, newest).where(Model.id.in_([m.id for m in models])))
    wanted = tuple_(Version.model_id, Version.number).in_([tuple(key) for key in keys if key[1]])
    versions = session.scalars(select(Version).where(wanted)).all()
    latest = {
        version.model_id: (version.number, status.status)
        for version, status in zip(
            versions, version_statuses(session, models, versions), strict=True
        )
    }
    aliases = aliases_by_model(session, models)
    return [
        ModelView(
            name=model.name,
            description=model.description,
            tags=model.tags,
            latest_version=latest[model.id][0] if model.id in latest else None,
            latest_status=latest[model.id][1] if model.id in latest else None,
            aliases=aliases[model.id],
            golden_revision=model.golden_revision,
            policy_revision=model.policy_revision,
            created_at=model.created_at,
            updated_at=model.updated_at,
        )
        for model in models
    ]
