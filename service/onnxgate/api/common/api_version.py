"""Answer each client in values that it understands."""

from typing import TypeVar

from flask import request

from onnxgate.domain.base import Record
from onnxgate.domain.compatibility import API_VERSION_HEADER
from onnxgate.domain.errors import Malformed

ViewT = TypeVar("ViewT", bound=Record)


def api_version() -> int:
    text = request.headers.get(API_VERSION_HEADER, "1")
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise Malformed("invalid_api_version", f"{API_VERSION_HEADER} must be a number from 1 up.")
    return int(text)


def for_caller(view: ViewT) -> ViewT:
    """The view as the caller can parse it. Use it on each answer that has gained a value."""
    return view if api_version() > 1 else view.for_api_v1()
