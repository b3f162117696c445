"""Queue an event for the webhooks that want it, in the transaction that made it."""

from sqlalchemy.orm import Session

from onnxgate.store.tables import Event


def enqueue(session: Session, event: Event) -> None:
    pass
