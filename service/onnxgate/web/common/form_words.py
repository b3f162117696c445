"""Say a refusal in the words of the forms, where the API names its own fields."""

from pydantic_core import ErrorDetails

from onnxgate.domain.errors import Reason

#: By the code of a refusal: each phrase for callers of the API, and the one for a form.
_PHRASES = {
    "breaking_change": {"publish with `allow_breaking`": "choose “Allow breaking changes”"},
    "stale_report": {"`onnxgate publish` checks it again": "Check it again"},
    "rejected": {", with `onnxgate publish`": ", and only directly"},
    "withdrawn": {
        ", with `onnxgate publish`": ", and only directly",
        " with `onnxgate publish`": " directly",
    },
}
_WHOLE = {"idempotency_key_reused": "This form was already sent, with other entries."}

_LABELS = {"reason": "The reason", "comment": "The comment", "steps": "A new name"}
_FAULTS = {
    "string_too_short": "is empty",
    "string_too_long": "is longer than {max_length:,} characters",
    "string_pattern_mismatch": "contains a NUL character",
}


def in_form_words(reason: Reason) -> str:
    detail = _WHOLE.get(reason.code, reason.detail)
    for phrase, words in _PHRASES.get(reason.code, {}).items():
        detail = detail.replace(phrase, words)
    return detail


def field_fault(fault: ErrorDetails) -> str:
    """A field with no label is a hidden one, which only an outdated page gets wrong."""
    label = _LABELS.get(str(fault["loc"][0])) if fault["loc"] else None
    if label is None:
        return "The form was incomplete. Here it is again, up to date."
    words = _FAULTS.get(fault["type"], "is not valid").format_map(fault.get("ctx", {}))
    return f"{label} {words}."
