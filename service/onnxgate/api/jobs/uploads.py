"""Resumable uploads, which bring a large file in parts before a job uses it."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from apiflask import APIBlueprint
from pydantic import Field

from onnxgate.api.common.bodies import receive_files, write_temporary
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import takes_file
from onnxgate.domain.base import Document
from onnxgate.domain.deltas import Delta
from onnxgate.domain.documents.parsing import parse_document
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Invalid
from onnxgate.domain.jobs import UploadView
from onnxgate.registry.catalog.ranges import expand_delta
from onnxgate.registry.jobs import uploads

blueprint = APIBlueprint("uploads", __name__, tag="Uploads")


class EncodingOptions(Document):
    delta: bool = False
    """The body is a line of JSON that names copies from the model's files, then the other bytes."""


class StartOptions(EncodingOptions):
    total: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The upload's final size, so that an upload over the limit is refused at once."""


class PartOptions(EncodingOptions):
    offset: Annotated[int, Field(ge=0)]
    """The upload's current size."""


@blueprint.post("/models/<model>/uploads")
@blueprint.input(StartOptions, location="query", arg_name="options")
@blueprint.output(UploadView, status_code=201)
@blueprint.doc(extensions=takes_file())
@allow("writer")
def start_upload(model: str, options: StartOptions) -> UploadView:
    """Start a resumable upload with its first part. If no job uses it, it expires after a day."""
    uploads.require_space(current_registry(), options.total)
    with ExitStack() as stack:
        file = _receive_part(stack, model, options)
        return uploads.start_upload(current_registry(), current_actor(), model, file)


@blueprint.patch("/models/<model>/uploads/<upload>")
@blueprint.input(PartOptions, location="query", arg_name="part")
@blueprint.output(UploadView)
@blueprint.doc(extensions=takes_file())
@allow("writer")
def continue_upload(model: str, upload: str, part: PartOptions) -> UploadView:
    """Add the next part to a resumable upload."""
    with ExitStack() as stack:
        file = _receive_part(stack, model, part)
        return uploads.continue_upload(
            current_registry(), current_actor(), model, upload, part.offset, file
        )


@blueprint.get("/models/<model>/uploads/<upload>")
@blueprint.output(UploadView)
@allow("writer")
def get_upload(model: str, upload: str) -> UploadView:
    """Read how much of a resumable upload has arrived."""
    return uploads.get_upload(current_registry(), current_actor(), model, upload)


def _receive_part(stack: ExitStack, model: str, options: EncodingOptions) -> Path:
    if (path := receive_files(stack).files.get("file")) is None:
        raise Invalid("empty_file", "The upload is empty.")
    return _expanded(stack, model, path) if options.delta else path


def _expanded(stack: ExitStack, model: str, body: Path) -> Path:
    registry, what = current_registry(), "the delta's first line"
    limit = registry.settings.max_request_bytes
    with body.open("rb") as file:
        delta = validate(Delta, parse_document(file.readline(limit + 1), what, limit), what)
        uploads.require_space(registry, delta.size)
        return write_temporary(stack, expand_delta(registry, current_actor(), model, delta, file))
