"""Queue an event for the webhooks that want it, in the transaction that made it."""

from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.webhooks import matches_filters
from onnxgate.store.tables.events import Event
from onnxgate.store.tables.webhooks import Delivery, Destination

IN_USE = Destination.secret.is_not(None)
_WEBHOOKS = select(Destination.id, Destination.events, Destination.models).where(
    Destination.kind == "webhook", IN_USE
)


def queue_deliveries(session: Session, event: Event) -> None:
    for webhook, events, models in session.connection().execute(_WEBHOOKS):
        if matches_filters(events, models, event.kind, event.model):
            session.add(Delivery(message_id=new_message_id(), destination_id=webhook, event=event))


def new_message_id() -> str:
    return f"msg_{uuid4().hex}"
