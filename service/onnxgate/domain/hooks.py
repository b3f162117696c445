"""Webhooks and check services: what admins register, and what hooks are sent and answer."""

from collections.abc import Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, StringConstraints
from pydantic_core import PydanticSerializationError, from_json, to_json

from onnxgate.domain.access import ALL_MODELS
from onnxgate.domain.base import Document, Label, Record, Text
from onnxgate.domain.documents import storable
from onnxgate.domain.errors import byte_size
from onnxgate.domain.files import FileView
from onnxgate.domain.policy import Hook
from onnxgate.domain.requests import PageRequest
from onnxgate.domain.signature import Signature
from onnxgate.domain.verdicts import CheckResult, softened

DestinationKind = Literal["webhook", "check service"]
DeliveryState = Literal["pending", "delivered", "failed"]

#: The kinds of event, as `family.ending`.
EVENT_FAMILIES = {
    "model": ("created", "updated"),
    "version": ("created", "updated", "approved", "rejected", "withdrawn", "deleted"),
    "rejection": ("lifted",),
    "goldens": ("changed",),
    "policy": ("changed",),
    "report": ("passed", "failed", "error"),
    "publication": ("awaiting_approval", "refused"),
    "alias": ("published", "rolled_back"),
    "export": ("passed", "failed", "error"),
    "job": ("failed", "cancelled"),
    "token": ("created", "revoked"),
    "webhook": ("added", "removed"),
    "check_service": ("added", "removed"),
}

_LARGEST_DETAILS = 2**16
_DEEPEST_DETAILS = 20


class CheckServiceRequest(Document):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
    url: Annotated[str, StringConstraints(max_length=2000)]
    models: Annotated[str, StringConstraints(pattern=r"^[\w.*?-]{1,128}$")] = ALL_MODELS
    """A pattern (`*`, `?`) for the models that it hears of."""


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
    state: DeliveryState
    tries: list[Try]
    next_try_at: datetime | None
    created_at: datetime


class LinkedFile(FileView):
    url: str


class Question(Signature):
    """What a check service is asked."""

    model: str
    version: int
    digest: str
    report: int
    metrics: dict[str, float]
    options: dict[str, JsonValue]
    files: list[LinkedFile]
    result_url: str
    token: str
    expires_at: datetime


def _as_plain_json(details: dict[str, Any]) -> dict[str, Any]:
    """Plain JSON of a size that a report can carry. numpy values become numbers and lists."""
    try:
        text = to_json(details, inf_nan_mode="null", fallback=lambda value: value.tolist())
    except (PydanticSerializationError, AttributeError):
        raise ValueError("it holds something that JSON cannot") from None
    if len(text) > _LARGEST_DETAILS:
        raise ValueError(f"it is over {byte_size(_LARGEST_DETAILS)} as JSON")
    plain: dict[str, Any] = from_json(text)
    if _depth(plain) > _DEEPEST_DETAILS:
        raise ValueError(f"it is nested more than {_DEEPEST_DETAILS} deep")
    return plain


def _depth(value: object) -> int:
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(items, list) else 0


class Answer(Document):
    """A hook's result. `error` says that it could not judge, and blocks whatever the severity."""

    outcome: Literal["pass", "warn", "fail", "error"]
    message: Text = ""
    details: Annotated[dict[str, Any], AfterValidator(_as_plain_json)] = {}

    def as_check(self, hook: Hook) -> CheckResult:
        return CheckResult(
            name=hook.check_name,
            outcome=softened(self.outcome, hook.severity),
            message=self.message or "It gave no message.",
            details=self.details,
        )


def hook_error(hook: Hook, message: str) -> CheckResult:
    return CheckResult(name=hook.check_name, outcome="error", message=storable(message[:4000]))


def wants(events: Sequence[str], models: str, kind: str, model: str | None) -> bool:
    """Whether an event passes a webhook's filters. One about no model passes only `*`."""
    in_reach = models == ALL_MODELS or (model is not None and fnmatchcase(model, models))
    return in_reach and (not events or kind in events or kind.partition(".")[0] in events)
