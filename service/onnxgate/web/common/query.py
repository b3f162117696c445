"""Read a page's query string."""

from typing import TypeVar

from flask import request

from onnxgate.domain.base import Document
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.paging import PageRequest

DocumentT = TypeVar("DocumentT", bound=Document)


def parse_query(kind: type[DocumentT]) -> DocumentT:
    """Ignores empty fields, which a form sends too, and unknown keys, which a link may carry."""
    given = {key: text for key, text in request.args.items() if text and key in kind.model_fields}
    return validate(kind, given, "the query")


def page_request(key: str, limit: int = 50) -> PageRequest:
    """For pages that hold several lists, each with its cursor under its own key."""
    cursor = request.args.get(key) or None
    return validate(PageRequest, {"limit": limit, "cursor": cursor}, "the query")
