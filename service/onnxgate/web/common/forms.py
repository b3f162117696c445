"""Handle a form. One that is refused is shown again, filled in, with every reason."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from flask import Response, request

from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Conflict, Forbidden, Invalid, Problem
from onnxgate.web.common.query import DocumentT
from onnxgate.web.common.rendering import render


def handle_form(
    template: str, submit: Callable[[], Response], context: Callable[[], dict[str, Any]]
) -> Response:
    """`context` is read after a refusal, so that the next attempt starts from current data."""
    problem: Problem | None = None
    if request.method == "POST":
        try:
            return submit()
        except (Conflict, Forbidden, Invalid) as refusal:
            problem = refusal
    status = problem.status if problem else HTTPStatus.OK
    return render(template, status, problem=problem, **context())


def form_field(key: str) -> str:
    return request.form.get(key, "").replace("\r\n", "\n").strip()


def validate_form(kind: type[DocumentT], **fields: Any) -> DocumentT:
    return validate(kind, fields, "the form")
