"""Create, search, read and describe models."""

from collections.abc import Sequence

from sqlalchemy import exists, literal, select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.auth import SYSTEM, Actor
from onnxgate.domain.base import model_name
from onnxgate.domain.blocks import stopped_by
from onnxgate.domain.models import ModelChanges, ModelSearch, ModelView
from onnxgate.domain.paging import Page
from onnxgate.domain.policy import Policy
from onnxgate.domain.search import folded
from onnxgate.domain.versions import UNFIT_TO_SERVE
from onnxgate.registry import events
from onnxgate.registry.catalog.annotations import apply_changes
from onnxgate.registry.catalog.blockers import blockers_by_model
from onnxgate.registry.catalog.lookup import aliases_by_model, in_scope, lock_model
from onnxgate.registry.catalog.published import find_visible_model, latest_published, servable
from onnxgate.registry.catalog.status import version_statuses
from onnxgate.registry.context import Registry
from onnxgate.store.database import upsert
from onnxgate.store.tables.catalog import Model, PolicyRevision, Version


def lock_or_create_model(registry: Registry, session: Session, actor: Actor, name: str) -> Model:
    actor.require("writer", model_name(name))
    insert = upsert(session, Model).values(name=name)
    # The name of a deleted model starts again, with the row that holds its version counter.
    insert = insert.on_conflict_do_update(
        index_elements=["name"], set_={"deleted_at": None}, where=Model.deleted_at.is_not(None)
    )
    created = session.scalar(insert.returning(Model.id))
    model = lock_model(session, actor, name)
    if created:
        events.record(session, "model.created", actor.name, model)
        if registry.default_policy is not None or model.policy_revision:
            add_policy_revision(session, model, registry.default_policy or Policy(), SYSTEM.name)
    return model


def add_policy_revision(session: Session, model: Model, policy: Policy, author: str) -> int:
    revision = model.policy_revision = (model.policy_revision or 0) + 1
    document = policy.model_dump(mode="json", exclude_unset=True)
    session.add(
        PolicyRevision(model_id=model.id, revision=revision, document=document, author=author)
    )
    return revision


def list_models(registry: Registry, actor: Actor, search: ModelSearch) -> Page[ModelView]:
    actor.require("consumer")
    scope = in_scope(actor, Model.name)
    wanted = folded(search.q.strip())
    query = select(Model.name, Model.description if wanted else literal(""))
    query = query.where(Model.last_version > 0, Model.deleted_at.is_(None), scope)
    with registry.read() as session:
        if actor.sees_only_published:
            query = query.where(
                exists().where(Version.model_id == Model.id, servable(session, scope))
            )
        # Not in SQL, where case and order depend on the database and its locale.
        names = [
            name
            for name, description in session.execute(query)
            if _order(name) > _order(search.cursor or "")
            and (wanted in folded(name) or wanted in folded(description))
        ]
        shown = sorted(names, key=_order)[: search.limit]
        rows = session.scalars(select(Model).where(Model.name.in_(shown)))
        return Page(
            items=model_views(session, actor, sorted(rows, key=lambda row: _order(row.name))),
            next_cursor=shown[-1] if len(names) > len(shown) else None,
        )


def _order(name: str) -> tuple[str, str]:
    return folded(name), name


def model_names(registry: Registry, actor: Actor) -> list[str]:
    """Every model in the actor's scope, for a page to offer as choices."""
    actor.require("reader")
    query = select(Model.name).where(Model.deleted_at.is_(None), in_scope(actor, Model.name))
    with registry.read() as session:
        return sorted(session.scalars(query), key=_order)


def get_model(registry: Registry, actor: Actor, name: str) -> ModelView:
    with registry.read() as session:
        return model_views(session, actor, [find_visible_model(session, actor, name)])[0]


def update_model(registry: Registry, actor: Actor, name: str, changes: ModelChanges) -> ModelView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        if details := apply_changes(model, changes):
            events.record(session, "model.updated", actor.name, model, **details)
        return model_views(session, actor, [model])[0]


def _latest_numbers(session: Session, actor: Actor, models: Sequence[Model]) -> dict[int, int]:
    these = Model.id.in_([model.id for model in models])
    if actor.sees_only_published:
        return latest_published(session, these, approved_only=True)
    newest = (
        select(Version.number)
        .where(Version.model_id == Model.id, Version.deleted_at.is_(None))
        .order_by(Version.number.desc())
        .limit(1)
        .scalar_subquery()
    )
    return {key: n for key, n in session.execute(select(Model.id, newest).where(these)) if n}


def model_views(session: Session, actor: Actor, models: Sequence[Model]) -> list[ModelView]:
    numbers, aliases = _latest_numbers(session, actor, models), aliases_by_model(session, models)
    served = {(model_id, number) for model_id, at in aliases.items() for number in at.values()}
    keys = served | numbers.items()
    wanted = select(Version).where(
        tuple_(Version.model_id, Version.number).in_(keys),
        # For the pairs alone, SQLite would use no index.
        Version.model_id.in_({model_id for model_id, _ in keys}),
        Version.number.in_({number for _, number in keys}),
    )
    versions = session.scalars(wanted).all()
    blockers = blockers_by_model(session, [model.id for model in models])
    statuses, verdicts, blocked = {}, {}, {}
    for version, found in zip(versions, version_statuses(session, models, versions), strict=True):
        key = version.model_id, version.number
        statuses[key] = found.status
        verdicts[key] = found.verdict
        blocked[key] = stopped_by(blockers[key[0]][key[1]]) if key[0] in blockers else None
    return [
        ModelView(
            name=model.name,
            description=model.description,
            tags=model.tags,
            latest_version=numbers.get(model.id),
            latest_status=statuses.get((model.id, numbers.get(model.id, 0))),
            latest_blocked=blocked.get((model.id, numbers.get(model.id, 0))),
            aliases=aliases[model.id],
            unfit_aliases={
                alias: status
                for alias, number in aliases[model.id].items()
                if (status := blocked[model.id, number] or verdicts[model.id, number])
                and status in UNFIT_TO_SERVE
            },
            golden_revision=model.golden_revision,
            policy_revision=model.policy_revision,
            created_at=model.created_at,
            updated_at=model.updated_at,
        )
        for model in models
    ]
