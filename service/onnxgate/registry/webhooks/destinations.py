"""What admins do with webhooks and check services: register, remove, read the log and replay."""

from typing import TypeVar

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, joinedload

from onnxgate.domain.allow_list import AllowList, Url, not_allowed
from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Invalid, NotFound, suggestion
from onnxgate.domain.events import EVENT_FAMILIES
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.webhooks import (
    CheckServiceRequest,
    CheckServiceView,
    DeliverySearch,
    DeliveryView,
    DestinationKind,
    NewCheckService,
    WebhookRequest,
    new_secret,
)
from onnxgate.registry import events
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first, whole_number
from onnxgate.registry.webhooks.check_services import CHECK_REQUESTED, find_destination
from onnxgate.registry.webhooks.subscriptions import IN_USE
from onnxgate.store.columns import now
from onnxgate.store.tables.webhooks import Delivery, Destination, Inquiry

ViewT = TypeVar("ViewT", bound=CheckServiceView)
NewT = TypeVar("NewT", bound=NewCheckService)


def register(
    registry: Registry,
    actor: Actor,
    kind: DestinationKind,
    request: CheckServiceRequest,
    view: type[NewT],
) -> NewT:
    actor.require("admin")
    host = Url.parse(request.url).host
    if not AllowList.parse(registry.settings.allowed_destinations).could_allow(host):
        raise not_allowed(host)
    if isinstance(request, WebhookRequest):
        _require_known(request.events)
    destination = Destination(kind=kind, secret=new_secret(), author=actor.name, **dict(request))
    try:
        with registry.write() as session:
            # Recorded first, so that a webhook gets no event before the admin has its secret.
            # The URL is left out, because its path or query may be a credential.
            events.record(session, _event(kind, "added"), actor.name, name=request.name, host=host)
            session.add(destination)
    except IntegrityError:
        taken = f"There is a {kind} `{request.name}` already. Remove it to register it again."
        raise Conflict("destination_exists", taken) from None
    return view.model_validate(destination, from_attributes=True)


def list_destinations(
    registry: Registry, actor: Actor, kind: DestinationKind, page: PageRequest, view: type[ViewT]
) -> Page[ViewT]:
    actor.require("admin")
    with registry.read() as session:
        query = select(Destination).where(Destination.kind == kind, IN_USE)
        rows, cursor = newest_first(session, query, Destination.id, page)
        views = [view.model_validate(row, from_attributes=True) for row in rows]
        return Page(items=views, next_cursor=cursor)


def remove(
    registry: Registry, actor: Actor, kind: DestinationKind, name: str, view: type[ViewT]
) -> ViewT:
    """Nothing more is sent to it, and the checks that wait for it end as errors."""
    actor.require("admin")
    with registry.write() as session:
        destination = _find(session, kind, name)
        destination.secret = None
        session.flush()
        waiting = (Inquiry.destination_id == destination.id) & Inquiry.deadline.is_not(None)
        session.execute(update(Inquiry).where(waiting).values(deadline=now()))
        events.record(session, _event(kind, "removed"), actor.name, name=name)
        return view.model_validate(destination, from_attributes=True)


def list_deliveries(
    registry: Registry, actor: Actor, kind: DestinationKind, name: str, search: DeliverySearch
) -> Page[DeliveryView]:
    actor.require("admin")
    with registry.read() as session:
        query = select(Delivery).where(Delivery.destination_id == _find(session, kind, name).id)
        if search.state:
            query = query.where(Delivery.state == search.state)
        query = query.options(joinedload(Delivery.event))
        rows, cursor = newest_first(session, query, Delivery.id, search)
        return Page(items=[_delivery_view(row) for row in rows], next_cursor=cursor)


def replay(registry: Registry, actor: Actor, name: str, delivery: str) -> DeliveryView:
    """Queue a webhook's delivery again, as a new one with the same message."""
    actor.require("admin")
    with registry.write() as session:
        webhook = _find(session, "webhook", name)
        earlier = session.get(Delivery, whole_number(delivery) or 0)
        if earlier is None or earlier.destination_id != webhook.id:
            raise NotFound(
                "delivery_not_found", f"The webhook `{name}` has no delivery {delivery}."
            )
        again = Delivery(message_id=earlier.message_id, destination=webhook, event=earlier.event)
        session.add(again)
        session.flush()
        return _delivery_view(again)


def _find(session: Session, kind: DestinationKind, name: str) -> Destination:
    if (destination := find_destination(session, kind, name)) is None:
        raise NotFound("destination_not_found", f"There is no {kind} `{name}`.")
    return destination


def _require_known(kinds: list[str]) -> None:
    """A misspelled filter would never match, and nobody would notice."""
    known = [*EVENT_FAMILIES, *(f"{f}.{end}" for f, ends in EVENT_FAMILIES.items() for end in ends)]
    for kind in kinds:
        if kind not in known:
            raise Invalid(
                "invalid_request",
                f"No event has the kind `{kind}`.{suggestion(kind, known)} Kinds start with "
                f"{', '.join(EVENT_FAMILIES)}.",
            )


def _event(kind: DestinationKind, what: str) -> str:
    return f"{kind.replace(' ', '_')}.{what}"


def _delivery_view(delivery: Delivery) -> DeliveryView:
    return DeliveryView(
        id=delivery.id,
        message_id=delivery.message_id,
        type=delivery.event.kind if delivery.event else CHECK_REQUESTED,
        event=delivery.event_id,
        state=delivery.state,
        tries=delivery.tries,
        next_try_at=delivery.due_at,
        created_at=delivery.created_at,
    )
