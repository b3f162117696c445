"""Routes that take files: models, golden cases, and the parts of resumable uploads."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from apiflask import APIBlueprint
from flask import request
from pydantic import Field

from onnxgate.api.bodies import file_digest, receive
from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.api.description import takes_file
from onnxgate.api.jobs import accepted, idempotency_key
from onnxgate.domain.base import Document, Label, Text, model_name
from onnxgate.domain.documents import parse_document, validate
from onnxgate.domain.errors import Invalid
from onnxgate.domain.goldens import GoldensRequest
from onnxgate.domain.jobs import JobView, Publishing, PushRequest, UploadView
from onnxgate.registry.jobs import submissions, uploads
from onnxgate.registry.jobs.submissions import IdempotencyKey

blueprint = APIBlueprint("uploads", __name__)

_DOCUMENT_OPTIONS = ("steps", "tags", "metrics")
_PUSH_DOCUMENT = {
    "type": "object",
    "description": "`upload`, the id of a resumable upload, beside any of the query's options.",
}


class PushOptions(Publishing):
    """Each can also be a field of a multipart body."""

    steps: str | None = None
    """A JSON list of steps, which replace the policy's `on_upload` steps."""
    goldens: Label | None = None
    """A resumable upload's id, or `generate`. In a multipart body, the golden file itself."""
    replace_goldens: bool = False
    append_goldens: bool = False
    description: Text | None = None
    tags: str | None = None
    """A JSON object."""
    metrics: str | None = None
    """A JSON object of numbers."""


class StartOptions(Document):
    total: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The size that the upload will reach, so that one over the limit is refused at once."""


class PartOptions(Document):
    offset: Annotated[int, Field(ge=0)]
    """The upload's present size."""


@blueprint.post("/models/<model>/versions")
@blueprint.input(PushOptions, location="query", arg_name="query")
@blueprint.output(JobView, status_code=202)
@blueprint.doc(extensions=takes_file("goldens", document=_PUSH_DOCUMENT))
@allow("writer")
def push(model: str, query: PushOptions) -> tuple[JobView, dict[str, str]]:
    """Upload a model: an ONNX file, or a zip or tar with one and its external data.

    One job stores it, takes its goldens, checks it, applies the steps and publishes the result.
    """
    model_name(model)
    with ExitStack() as stack:
        files: dict[str, Path] = {}
        options = _decoded(query.model_dump(exclude_unset=True))
        if request.mimetype == "application/json":
            options |= validate(PushRequest, request.get_json(), "the request").model_dump(
                exclude_unset=True
            )
        else:
            received = receive(stack, "goldens")
            files, options = received.files, options | _decoded(received.fields)
        order = validate(PushRequest, options, "the request")
        if "file" not in files and order.upload is None:
            raise Invalid("empty_file", "The upload is empty, so it is not an ONNX model.")
        with _as_uploads(model, order, files) as (keys, retry):
            ids = {"upload" if field == "file" else field: key for field, key in keys.items()}
            order = order.model_copy(update=ids)
            return accepted(
                submissions.push(current_registry(), current_actor(), model, order, retry)
            )


@blueprint.post("/models/<model>/goldens")
@blueprint.input(GoldensRequest, location="query", arg_name="order")
@blueprint.output(JobView, status_code=202)
@blueprint.doc(extensions=takes_file(), tags=["Goldens"])
@allow("writer")
def add_goldens(model: str, order: GoldensRequest) -> tuple[JobView, dict[str, str]]:
    """Upload golden cases, and check the version again.

    Missing expected outputs are recorded from that version.
    """
    with ExitStack() as stack, _as_uploads(model, order, receive(stack).files) as (keys, retry):
        order = order.model_copy(update={"upload": keys.get("file", order.upload)})
        job = submissions.add_goldens(current_registry(), current_actor(), model, order, retry)
        return accepted(job)


@blueprint.post("/models/<model>/uploads")
@blueprint.input(StartOptions, location="query", arg_name="options")
@blueprint.output(UploadView, status_code=201)
@blueprint.doc(extensions=takes_file())
@allow("writer")
def start_upload(model: str, options: StartOptions) -> UploadView:
    """Start a resumable upload with its first part. If no job takes it, it ends after a day."""
    uploads.require_size(current_registry(), options.total)
    with ExitStack() as stack:
        return uploads.start_upload(current_registry(), current_actor(), model, _part(stack))


@blueprint.patch("/models/<model>/uploads/<upload>")
@blueprint.input(PartOptions, location="query", arg_name="part")
@blueprint.output(UploadView)
@blueprint.doc(extensions=takes_file())
@allow("writer")
def continue_upload(model: str, upload: str, part: PartOptions) -> UploadView:
    """Add the next part to a resumable upload."""
    with ExitStack() as stack:
        return uploads.continue_upload(
            current_registry(), current_actor(), model, upload, part.offset, _part(stack)
        )


@blueprint.get("/models/<model>/uploads/<upload>")
@blueprint.output(UploadView)
@allow("writer")
def get_upload(model: str, upload: str) -> UploadView:
    """Tell how far a resumable upload has got."""
    return uploads.get_upload(current_registry(), current_actor(), model, upload)


def _part(stack: ExitStack) -> Path:
    if (path := receive(stack).files.get("file")) is None:
        raise Invalid("empty_file", "The upload is empty.")
    return path


def _decoded(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: parse_document(value.encode(), f"`{key}`") if key in _DOCUMENT_OPTIONS else value
        for key, value in options.items()
    }


@contextmanager
def _as_uploads(
    model: str, order: Document, files: Mapping[str, Path]
) -> Iterator[tuple[dict[str, str], IdempotencyKey | None]]:
    """Store the files as uploads, and drop those that no job has taken by the end."""
    registry, key = current_registry(), idempotency_key()
    digests = [file_digest(path) for path in files.values()] if key else []
    keys: dict[str, str] = {}
    try:
        for field, path in files.items():
            keys[field] = uploads.start_upload(registry, current_actor(), model, path).id
        yield keys, IdempotencyKey.of(key, request.path, order, *digests)
    finally:
        if keys:
            uploads.discard_unused(registry, list(keys.values()))
