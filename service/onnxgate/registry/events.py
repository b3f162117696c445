"""The audit trail: who did what and when, written in the transaction that did it."""

from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.events import EventChoices, EventSearch, EventView
from onnxgate.domain.paging import Page
from onnxgate.domain.search import folded
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.catalog.policy_history import changes_in_revisions
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.registry.webhooks import subscriptions
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.events import Event


def record(
    session: Session,
    kind: str,
    actor: str,
    model: Model | None = None,
    version: int | None = None,
    /,
    **details: Any,
) -> None:
    name = model.name if model else None
    event = Event(kind=kind, actor=actor, model=name, version=version, details=details)
    session.add(event)
    subscriptions.queue_deliveries(session, event)


def list_events(registry: Registry, actor: Actor, search: EventSearch) -> Page[EventView]:
    actor.require("reader", search.model)
    query = select(Event).where(_visible_to(actor))
    if search.model:
        query = query.where(Event.model == search.model)
    if search.actor:
        query = query.where(Event.actor.in_({search.actor, search.actor.strip()}))
    if search.kind:
        query = query.where(_is_of_kind(search.kind.strip().lower()))
    if search.since:
        query = query.where(Event.created_at >= search.since)
    if search.until:
        query = query.where(Event.created_at < search.until)
    with registry.read() as session:
        events, cursor = newest_first(session, query, Event.id, search)
        views = [event_view(event) for event in events]
        _add_policy_changes(session, views)
        return Page(items=views, next_cursor=cursor)


def filter_choices(registry: Registry, actor: Actor) -> EventChoices:
    actor.require("reader")
    with registry.read() as session:
        models, actors = (
            session.scalars(select(column).where(_visible_to(actor)).distinct())
            for column in (Event.model, Event.actor)
        )
        return EventChoices(
            models=sorted(filter(None, models), key=folded),
            actors=sorted(filter(None, actors), key=folded),
        )


def event_view(event: Event) -> EventView:
    return EventView.model_validate(event, from_attributes=True)


def _visible_to(actor: Actor) -> ColumnElement[bool]:
    """Only admins see events about tokens and destinations."""
    scope = in_scope(actor, Event.model)
    return scope if actor.has_role("admin") else scope & Event.model.is_not(None)


def _is_of_kind(kind: str) -> ColumnElement[bool]:
    family = Event.kind.startswith(f"{kind}.", autoescape=True)
    return (Event.kind == kind) | family | Event.kind.endswith(f".{kind}", autoescape=True)


def _add_policy_changes(session: Session, views: list[EventView]) -> None:
    """Release 0.1.0 recorded only the number of the revision."""
    lacking = {
        (view.model, view.details["revision"]): view
        for view in views
        if view.model and view.kind == "policy.changed" and "changes" not in view.details
    }
    for revision, changes in changes_in_revisions(session, lacking).items():
        lacking[revision].details = lacking[revision].details | {"changes": changes}
