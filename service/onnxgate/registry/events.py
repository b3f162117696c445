"""The audit trail: who did what and when, written in the transaction that did it."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.events import EventSearch, EventView
from onnxgate.domain.paging import Page
from onnxgate.registry.catalog.lookup import in_scope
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
    query = select(Event).where(in_scope(actor, Event.model))
    if not actor.has_role("admin"):
        # Only admins see events about tokens and destinations.
        query = query.where(Event.model.is_not(None))
    if search.model:
        query = query.where(Event.model == search.model)
    if search.actor:
        query = query.where(Event.actor == search.actor)
    if search.kind:
        family = Event.kind.startswith(f"{search.kind}.", autoescape=True)
        query = query.where((Event.kind == search.kind) | family)
    if search.since:
        query = query.where(Event.created_at >= search.since)
    if search.until:
        query = query.where(Event.created_at < search.until)
    with registry.read() as session:
        events, cursor = newest_first(session, query, Event.id, search)
        return Page(items=[event_view(event) for event in events], next_cursor=cursor)


def event_view(event: Event) -> EventView:
    return EventView.model_validate(event, from_attributes=True)
