"""Template filters, most of which turn a value into text."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

from onnxgate.domain.documents.yaml import dump_yaml
from onnxgate.domain.errors import byte_size, counted, quoted
from onnxgate.domain.events import EventView
from onnxgate.domain.metric_results import sliced_metrics
from onnxgate.domain.probes import ProbeDetails
from onnxgate.domain.reports import blocking
from onnxgate.domain.signature import shape_text
from onnxgate.web.common.form_words import in_form_words

#: A backtick inside a name, as in O`Brien, does not end it.
_QUOTED = re.compile(r"`((?:[^`]|`(?=\w)){1,4096}?)`(?!\w)")
_UNIT_SECONDS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_MAX_AGE_DAYS = 30
_EVENT_TEXTS = {
    "model.created": "Created the model",
    "model.updated": "Described the model",
    "model.deleted": "Deleted the model",
    "version.created": "Created the version",
    "version.updated": "Described the version",
    "version.approved": "Approved report {report}",
    "version.rejected": "Rejected the version",
    "version.withdrawn": "Withdrew the version",
    "version.deleted": "Deleted the version",
    "rejection.lifted": "Lifted the rejection",
    "report.passed": "Passed the gate",
    "report.failed": "Failed the gate",
    "report.error": "The gate could not decide",
    "reference.changed": "Stored the training framework's outputs",
    "goldens.changed": "Stored golden revision {revision}",
    "policy.changed": "Set policy revision {revision}",
    "alias.published": "Published at `{alias}`",
    "alias.rolled_back": "Rolled `{alias}` back from version {previous_version}",
    "alias.unpublished": "Unpublished `{alias}`",
    "publication.awaiting_approval": "Asked for approval to publish at `{alias}`",
    "publication.refused": "Publication at `{alias}` was refused",
    "job.failed": "A job failed",
    "job.cancelled": "Cancelled a job",
    "token.created": "Created the {role} token `{name}`",
    "token.revoked": "Revoked the token `{name}`",
}


def message_html(message: str) -> Markup:
    """One of our messages, with the names in backticks shown as code."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(message))))


def age(moment: datetime) -> str:
    elapsed = datetime.now(UTC) - moment
    if elapsed.days > _MAX_AGE_DAYS:
        return f"on {moment:%Y-%m-%d}"
    for unit, seconds in _UNIT_SECONDS:
        if (count := int(elapsed.total_seconds() // seconds)) > 0:
            return f"{counted(count, unit)} ago"
    return "just now"


def figure(value: object, digits: int = 3) -> str:
    """A number to a few digits, and anything else as JSON."""
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def event_text(event: EventView) -> str:
    text = (
        _EVENT_TEXTS.get(event.kind) or event.kind.replace(".", " ").replace("_", " ").capitalize()
    )
    return text.format_map(defaultdict(str, event.details))


FILTERS: dict[str, Callable[..., Any]] = {
    "age": age,
    "blocking": blocking,
    "bytes": byte_size,
    "counted": counted,
    "event_text": event_text,
    "figure": figure,
    "in_form_words": in_form_words,
    "message_html": message_html,
    "probe_details": ProbeDetails.model_validate,
    "quoted": quoted,
    "shape": shape_text,
    "shell": shlex.quote,
    "sliced_metrics": sliced_metrics,
    "yaml": dump_yaml,
}
