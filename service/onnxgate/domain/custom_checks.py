"""A team's own checks: what a check service is sent, and what any such check answers."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, JsonValue
from pydantic_core import PydanticSerializationError, from_json, to_json

from onnxgate.domain.base import Document, Text
from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import byte_size
from onnxgate.domain.files import FileView
from onnxgate.domain.parts import PartView
from onnxgate.domain.policy import Hook
from onnxgate.domain.reports import CheckResult, apply_severity
from onnxgate.domain.signature import Signature

_MAX_DETAILS_BYTES = 2**16


_MAX_DETAILS_DEPTH = 20


class LinkedFile(FileView):
    url: str


class CheckRequest(Signature):
    """What a check service is asked."""

    model: str
    version: int
    digest: str
    report: int
    metrics: dict[str, float]
    options: dict[str, JsonValue]
    files: list[LinkedFile]
    graphs: list[PartView] = []
    """If there are several, the inputs and outputs are listed here."""
    result_url: str
    token: str
    expires_at: datetime


def _as_plain_json(details: dict[str, Any]) -> dict[str, Any]:
    """Plain JSON of a size that a report can carry. numpy values become numbers and lists."""
    try:
        text = to_json(details, inf_nan_mode="null", fallback=lambda value: value.tolist())
    except (PydanticSerializationError, AttributeError):
        raise ValueError("it holds something that JSON cannot") from None
    if len(text) > _MAX_DETAILS_BYTES:
        raise ValueError(f"it is over {byte_size(_MAX_DETAILS_BYTES)} as JSON")
    plain: dict[str, Any] = from_json(text)
    if _depth(plain) > _MAX_DETAILS_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DETAILS_DEPTH} deep")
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
            outcome=apply_severity(self.outcome, hook.severity),
            message=self.message or "It gave no message.",
            details=self.details,
        )


def hook_error(hook: Hook, message: str) -> CheckResult:
    return CheckResult(name=hook.check_name, outcome="error", message=storable(message[:4000]))
