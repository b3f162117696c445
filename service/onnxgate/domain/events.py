"""Events of the audit trail, which webhooks also send."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator

from onnxgate.domain.base import Label, Record
from onnxgate.domain.paging import PageRequest

#: The kinds of event, as `family.ending`.
EVENT_FAMILIES = {
    "model": ("created", "updated", "deleted"),
    "version": ("created", "updated", "approved", "rejected", "withdrawn", "deleted"),
    "rejection": ("lifted",),
    "goldens": ("changed",),
    "reference": ("changed",),
    "policy": ("changed",),
    "report": ("passed", "failed", "error"),
    "publication": ("awaiting_approval", "refused"),
    "alias": ("published", "rolled_back", "unpublished"),
    "export": ("passed", "failed", "error"),
    "job": ("failed", "cancelled"),
    "token": ("created", "revoked"),
    "webhook": ("added", "removed"),
    "check_service": ("added", "removed"),
}


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


UtcDateTime = Annotated[datetime, AfterValidator(_in_utc)]


class EventSearch(PageRequest):
    model: Label | None = None
    actor: Label | None = None
    kind: Label | None = None
    """Such as `alias.published`, or either half of it, in any case."""
    since: UtcDateTime | None = None
    until: UtcDateTime | None = None
    """Only events before this time. A date means the start of that day."""


class EventChoices(Record):
    """The names that occur in the events that a caller may see."""

    models: list[str]
    actors: list[str]


class EventView(Record):
    id: int
    kind: str
    model: str | None
    version: int | None
    actor: str
    details: dict[str, Any]
    created_at: datetime
