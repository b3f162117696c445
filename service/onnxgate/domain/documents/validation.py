"""Validate a parsed document against its type, and say in plain words what is wrong."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import Invalid, quoted, suggestion

DocumentT = TypeVar("DocumentT", bound=BaseModel)


_UNKNOWN_TAG = re.compile(r"Input tag '(.*)' found using '(\w+)' does not match [^:]*: (.*)")


def validate(kind: type[DocumentT], data: Any, what: str) -> DocumentT:
    if data is None:
        raise invalid_document(what, [("", "It is empty")])
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
        raise invalid_document(what, faults) from None


def invalid_document(what: str, faults: Iterable[tuple[str, str]]) -> Invalid:
    """The refusal for a list of (place, message) pairs from pydantic."""
    sentences = []
    for place, message in faults:
        message = message.removeprefix("Value error, ").rstrip(".")
        message = message.replace("Extra inputs are not permitted", "unknown key")
        message = re.sub(r"a valid dictionary or instance of \w+", "keys and values", message)
        if tag := _UNKNOWN_TAG.fullmatch(message):
            known = re.findall("'([^']*)'", tag[3])
            hint = suggestion(tag[1].lower(), known) or f" There are {quoted(known, len(known))}."
            message = f"unknown {tag[2]} `{tag[1]}`.{hint}".rstrip(".")
        sentences.append(f"`{place}`: {message}" if place else message)
    detail = f"Cannot accept {what}. {'; '.join(sentences[:10])}.".replace("?.", "?")
    return Invalid("invalid_request", storable(detail))
