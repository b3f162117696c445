"""Handle a form. It does what its button said, once, or is shown again with every reason.

Hidden fields pin what the form showed, and the use case refuses if that has changed. A random key
in each form makes a second click get the answer of the first. A script may leave out the key and
the pins.
"""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from flask import Response, request
from pydantic import ValidationError

from onnxgate.api.common.context import current_actor
from onnxgate.domain.auth import Role
from onnxgate.domain.errors import Conflict, Forbidden, Invalid, Problem
from onnxgate.registry.idempotency import IdempotencyKey
from onnxgate.web.common.form_words import field_fault
from onnxgate.web.common.query import DocumentT
from onnxgate.web.common.rendering import render

_MAX_KEY_LENGTH = 64


def handle_form(
    template: str,
    submit: Callable[[], Response],
    context: Callable[[], dict[str, Any]],
    role: Role = "writer",
) -> Response:
    """`context` is read after a refusal, so that the next attempt starts from current data."""
    current_actor().require(role)
    problem: Problem | None = None
    if request.method == "POST":
        try:
            return submit()
        except (Conflict, Forbidden, Invalid) as refusal:
            problem = refusal
    status = problem.status if problem else HTTPStatus.OK
    return render(template, status, problem=problem, **context())


def form_key() -> IdempotencyKey | None:
    """The key that `ui.form_key()` put into the form."""
    entries = sorted(entry for entry in request.form.items(multi=True) if entry[0] != "csrf")
    key = ascii(form_field("form_key")[:_MAX_KEY_LENGTH]) if form_field("form_key") else None
    return IdempotencyKey.of(key, request.path, repr(entries))


def form_field(key: str) -> str:
    return request.form.get(key, "").replace("\r\n", "\n").strip()


def pinned_fields(prefix: str) -> dict[str, str] | None:
    """The fields named `PREFIX:NAME`, by NAME. None if a script sent none, and no key either."""
    keys = (key for key in request.form if key.startswith(f"{prefix}:"))
    fields = {key.removeprefix(f"{prefix}:"): form_field(key) for key in keys}
    return fields if fields or form_field("form_key") else None


def validate_form(kind: type[DocumentT], **fields: Any) -> DocumentT:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        sentences = {field_fault(fault): None for fault in error.errors()}
        raise Invalid("invalid_form", " ".join(sentences)) from None
