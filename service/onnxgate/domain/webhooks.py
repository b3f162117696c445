"""Webhooks and check services: what admins register, their deliveries, and signatures."""

import base64
import hmac
import secrets
from collections.abc import Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from onnxgate.domain.auth import ALL_MODELS
from onnxgate.domain.base import Document, Label, Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.paging import PageRequest

DestinationKind = Literal["webhook", "check service"]
DeliveryState = Literal["pending", "delivered", "failed"]


class CheckServiceRequest(Document):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
    url: Annotated[str, StringConstraints(max_length=2000)]
    models: Annotated[str, StringConstraints(pattern=r"^[\w.*?-]{1,128}$")] = ALL_MODELS
    """A pattern (`*`, `?`) for the models that it is called for."""


class WebhookRequest(CheckServiceRequest):
    events: Annotated[list[Label], Field(max_length=100)] = []
    """Such as `alias.published`, or `alias` for all that start so. Left out: every event."""


class CheckServiceView(Record):
    name: str
    url: str
    models: str
    author: str
    created_at: datetime


class WebhookView(CheckServiceView):
    events: list[str]


class NewCheckService(CheckServiceView):
    secret: str
    """Verifies the signatures. Shown once."""


class NewWebhook(WebhookView, NewCheckService):
    pass


class DeliverySearch(PageRequest):
    state: DeliveryState | None = None


class Try(Record):
    at: datetime
    status: int | None
    """The HTTP status, if there was an answer."""
    error: str | None


class DeliveryView(Record):
    id: int
    message_id: str
    """The `webhook-id` header. Retries and replays keep it."""
    type: str
    event: int | None
    state: Extensible[DeliveryState]
    tries: list[Try]
    next_try_at: datetime | None
    created_at: datetime


def matches_filters(events: Sequence[str], models: str, kind: str, model: str | None) -> bool:
    """Whether an event passes a webhook's filters. One about no model passes only `*`."""
    in_scope = models == ALL_MODELS or (model is not None and fnmatchcase(model, models))
    return in_scope and (not events or kind in events or kind.partition(".")[0] in events)


_SECRET_PREFIX = "whsec_"


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """As the Standard Webhooks specification defines them."""
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
