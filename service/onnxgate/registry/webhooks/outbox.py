"""The outbox: claim a delivery that is due, record its result, and retry it or give up."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic_core import to_json
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from onnxgate.domain.base import Record
from onnxgate.domain.custom_checks import Answer, hook_error
from onnxgate.domain.documents.parsing import parse_json
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Hook
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.webhooks import DeliveryState, DestinationKind, Try
from onnxgate.registry.context import Registry
from onnxgate.registry.events import event_view
from onnxgate.registry.webhooks import check_services
from onnxgate.store.columns import now
from onnxgate.store.tables.webhooks import Delivery, Destination

#: How long one request may take, from connecting to the answer's last byte.
REQUEST_SECONDS = 30
_CLAIM = timedelta(seconds=2 * REQUEST_SECONDS)
_MAX_TRIES: dict[DestinationKind, int] = {"webhook": 10, "check service": 3}
_BACKOFF_FACTOR = 3
_WILL_ANSWER_LATER = 202
_RETRYABLE_STATUSES = (408, 429, *range(500, 600))


@dataclass(frozen=True)
class OutboundRequest:
    delivery: int
    claim: int
    url: str
    secret: str
    message_id: str
    body: bytes
    wants_answer: bool


@dataclass(frozen=True)
class Reply:
    """An HTTP answer, or in `failure` why there is none."""

    status: int | None = None
    body: bytes = b""
    failure: str | None = None

    @property
    def error(self) -> str | None:
        if self.status is None or 200 <= self.status < 300:
            return self.failure
        redirect = " Redirects are not followed." if 300 <= self.status < 400 else ""
        return f"It answered with HTTP status {self.status}.{redirect}"


def due_destinations(registry: Registry) -> list[tuple[int, DestinationKind]]:
    due = exists().where(Delivery.destination_id == Destination.id, Delivery.due_at <= now())
    with registry.database.autocommit.connect() as connection:
        rows = connection.execute(select(Destination.id, Destination.kind).where(due))
        return [(number, kind) for number, kind in rows]


def claim(registry: Registry, destination: int) -> OutboundRequest | None:
    """Take a destination's longest-due delivery, for as long as a request can take."""
    due = select(Delivery).where(Delivery.destination_id == destination, Delivery.due_at <= now())
    first = due.order_by(Delivery.due_at, Delivery.id).limit(1).with_for_update(skip_locked=True)
    while True:
        with registry.write() as session:
            if (delivery := session.scalar(first)) is None:
                return None
            secret, inquiry = delivery.destination.secret, delivery.inquiry
            if secret is None or (inquiry and not check_services.is_open(inquiry)):
                _end(delivery, "failed")
                continue
            delivery.claims += 1
            delivery.due_at = now() + _CLAIM
            return OutboundRequest(
                delivery=delivery.id,
                claim=delivery.claims,
                url=delivery.destination.url,
                secret=secret,
                message_id=delivery.message_id,
                body=_body(registry, session, delivery),
                wants_answer=inquiry is not None,
            )


def record(registry: Registry, request: OutboundRequest, reply: Reply) -> None:
    with registry.write() as session:
        delivery = session.get_one(Delivery, request.delivery, with_for_update=True)
        if delivery.claims != request.claim or delivery.state != "pending":
            return  # this sender took too long, and another has claimed the delivery
        delivery.tries = [*delivery.tries, Try(at=now(), status=reply.status, error=reply.error)]
        inquiry, tries = delivery.inquiry, len(delivery.tries)
        # A report waits for a check service, so one that refuses the request is not asked again.
        retryable = not inquiry or reply.status is None or reply.status in _RETRYABLE_STATUSES
        if reply.error and retryable and tries < _MAX_TRIES[delivery.destination.kind]:
            pause = registry.settings.webhook_retry_seconds * _BACKOFF_FACTOR ** (tries - 1)
            delivery.due_at = now() + timedelta(seconds=pause)
            return
        _end(delivery, "failed" if reply.error else "delivered")
        if inquiry and reply.status != _WILL_ANSWER_LATER:
            check_services.record_result(session, inquiry.id, _result(inquiry.hook, reply))


def _result(hook: Hook, reply: Reply) -> CheckResult:
    if reply.error:
        return hook_error(hook, f"The service could not be asked. {reply.error}")
    try:
        what = "the service's answer"
        return validate(Answer, parse_json(reply.body, what), what).as_check(hook)
    except Problem as problem:
        advice = 'Answer 200 with {"outcome": "pass"}, or 202 and post the result later.'
        return hook_error(hook, f"{problem.detail} {advice}")


def _body(registry: Registry, session: Session, delivery: Delivery) -> bytes:
    if event := delivery.event:
        return _envelope(event.kind, event.created_at, event_view(event))
    assert delivery.inquiry is not None
    question = check_services.check_request(registry, session, delivery.inquiry)
    return _envelope(check_services.CHECK_REQUESTED, delivery.created_at, question)


def _envelope(kind: str, moment: datetime, data: Record) -> bytes:
    return to_json({"type": kind, "timestamp": moment, "data": data})


def _end(delivery: Delivery, state: DeliveryState) -> None:
    delivery.state, delivery.due_at = state, None
