"""Read JSON and YAML as people save them."""

import codecs
import json
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from onnxgate.domain.errors import Invalid, Malformed

DocumentT = TypeVar("DocumentT", bound=BaseModel)

_MOST_YAML_VALUES = 1_000_000
_MARKED_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(raw: bytes, what: str) -> str:
    """Decode UTF-8, or whichever encoding a byte-order mark announces."""
    encoding = next((name for mark, name in _MARKED_ENCODINGS if raw.startswith(mark)), "utf-8-sig")
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Malformed(
            "malformed_document", f"Line {line} of {what} is not UTF-8. Save the file as UTF-8."
        ) from None


def parse_json(raw: bytes, what: str) -> Any:
    try:
        return json.loads(decode_text(raw, what), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON", error) from None


def parse_document(raw: bytes, what: str) -> Any:
    """Parse JSON or YAML, told apart by content."""
    text = decode_text(raw, what)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        pass
    try:
        parsed = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _unreadable(what, "JSON or YAML", error) from None
    _refuse_endless_aliases(parsed, what)
    return parsed


def validate(kind: type[DocumentT], data: Any, what: str) -> DocumentT:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
        raise invalid_document(what, faults) from None


def invalid_document(what: str, faults: Iterable[tuple[str, str]]) -> Invalid:
    """The refusal for a list of (place, complaint) pairs from pydantic."""
    sentences = []
    for place, complaint in faults:
        complaint = complaint.removeprefix("Value error, ").rstrip(".")
        complaint = complaint.replace("Extra inputs are not permitted", "unknown key")
        sentences.append(f"`{place}`: {complaint}" if place else complaint)
    return Invalid("invalid_request", f"Cannot accept {what}. {'; '.join(sentences[:10])}.")


def _unreadable(what: str, language: str, error: Exception) -> Malformed:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return Malformed(
        "malformed_document", f"Cannot read {what} as {language}: {' '.join(cause.split())}."
    )


def _without_repeats(pairs: Iterable[tuple[Hashable, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key `{key}` appears twice")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _without_repeats(
            (key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)
        )
        return super().construct_mapping(node, deep)


def _refuse_endless_aliases(parsed: Any, what: str) -> None:
    pending = [parsed]
    budget = _MOST_YAML_VALUES
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            budget -= len(value)
            if budget < 0:
                raise Malformed("malformed_document", f"The anchors of {what} expand too far.")
            pending.extend(value.values() if isinstance(value, dict) else value)
