"""Parse JSON and YAML documents, into values that any database and client can hold."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from onnxgate.domain.documents.text import decode_text, storable, strip_paste_marks
from onnxgate.domain.documents.validation import invalid_document
from onnxgate.domain.documents.yaml import load_yaml
from onnxgate.domain.errors import Malformed, TooLarge, byte_size
from onnxgate.domain.limits import MAX_REQUEST_BYTES

_MAX_REPEATED_VALUES = 100_000
_MAX_DEPTH = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_BREAK_SPACE = re.compile(r"^(?:[ -]*|[^\n\"'#:]*:)\xa0", re.MULTILINE)
#: Common mistakes that the JSON parser refuses without naming them.
_JSON_HINTS = {
    re.compile(r"^\s*(//|/\*)"): "JSON has no comments; remove them.",
    re.compile(r",\s*[\]}]"): "JSON allows no comma after the last item.",
    re.compile("[\u201c\u201d]"): "Use straight quotes, not typographic ones.",
    re.compile("\xa0"): "Replace the no-break space with a plain one.",
}


def parse_json(raw: bytes, what: str, *, finite: bool = True) -> Any:
    """`finite=False` lets NaN and infinities through."""
    if not (text := strip_paste_marks(decode_text(raw, what))).strip():
        raise _malformed(f"Cannot read {what}: it is empty.")
    try:
        parsed = json.loads(text, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON", error) from None
    if finite or _ESCAPED_SURROGATE.search(text):
        _require_storable(parsed, what, len(text), finite=finite)
    return parsed


def parse_document(raw: bytes, what: str, max_bytes: int | None = None) -> Any:
    """Parse JSON or YAML, whichever it is. An empty document is None.

    `max_bytes` limits the document both as it is written and with its anchors expanded.
    """
    if max_bytes and len(raw) > max_bytes:
        raise _too_large(f"it has {byte_size(len(raw))}", what, max_bytes)
    text = strip_paste_marks(decode_text(raw, what))
    try:
        parsed = json.loads(text, object_pairs_hook=_unique_keys)
    except json.JSONDecodeError as error:
        parsed = _parse_yaml(text, what, error)
    except (ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON", error) from None
    limit = max_bytes or max(len(raw), MAX_REQUEST_BYTES)
    _require_storable(parsed, what, len(text), max_bytes=limit)
    return parsed


def _parse_yaml(text: str, what: str, json_error: json.JSONDecodeError) -> Any:
    if text.lstrip().startswith(("//", "/*")):
        raise _unreadable(what, "JSON", json_error)
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise _malformed(f"Line {line} of {what} has a no-break space. Type a plain one.")
    try:
        return load_yaml(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(('{"', "{\n", "{\r", "[")):
            raise _unreadable(what, "JSON", json_error) from None
        raise _unreadable(what, "JSON or YAML", error) from None


def _unreadable(what: str, language: str, error: Exception) -> Malformed:
    cause, hint = " ".join(str(error).split()), ""
    if isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    elif isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        hint = _json_hint(error.doc[: error.pos].rstrip(), error.doc[error.pos :][:80])
    return _malformed(f"Cannot read {what} as {language}: {cause}. {hint}".strip())


def _json_hint(before: str, after: str) -> str:
    if not after.strip():
        return "The file seems to be cut off."
    places = (after, before[-1:] + after)
    return next((hint for form, hint in _JSON_HINTS.items() if any(map(form.match, places))), "")


def _malformed(detail: str) -> Malformed:
    return Malformed("malformed_document", storable(detail))


def _unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key `{key}` appears twice")
        mapping[key] = value
    return mapping


def _too_large(cause: str, what: str, max_bytes: int) -> TooLarge:
    detail = f"Cannot accept {what}: {cause}, and the limit is {byte_size(max_bytes)}."
    return TooLarge("json_too_large", storable(detail))


def _require_storable(
    parsed: Any, what: str, length: int, *, finite: bool = True, max_bytes: int | None = None
) -> None:
    characters = 0
    pending: list[tuple[tuple[str | int, ...], Any]] = [((), parsed)]
    budget = length + _MAX_REPEATED_VALUES  # only YAML's anchors give more values than characters
    while pending:
        path, value = pending.pop()
        characters += len(value) if isinstance(value, str) else 1
        if max_bytes and characters > max_bytes:
            raise _too_large("its anchors expand too far", what, max_bytes)
        if isinstance(value, dict | list):
            budget -= len(value)
            if budget < 0:
                raise _malformed(f"The anchors of {what} expand too far.")
            if len(path) >= _MAX_DEPTH:
                raise _malformed(f"Cannot read {what}: it is nested too deeply.")
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, key), item) for key, item in items]
            pending += [(path, key) for key in value] if isinstance(value, dict) else []
        elif message := _value_error(value, finite):
            raise invalid_document(what, [(".".join(map(str, path)), message)])


def _value_error(value: Any, finite: bool) -> str | None:
    if isinstance(value, str) and (half := _SURROGATE.search(value)):
        return f"`{half[0]}` is a lone surrogate, half of a character. Write the character itself"
    if isinstance(value, float) and finite and not math.isfinite(value):
        return f"{'NaN' if math.isnan(value) else 'infinity'} is not allowed. Give a finite number"
    return None
