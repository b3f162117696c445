"""Resumable uploads, which bring a large file in parts before a job uses it."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from apiflask import APIBlueprint
from pydantic import Field

from onnxgate.api.common.bodies import receive_files
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import takes_file
from onnxgate.domain.base import Document
from onnxgate.domain.errors import Invalid
from onnxgate.domain.jobs import UploadView
from onnxgate.registry.jobs import uploads

blueprint = APIBlueprint("uploads", __name__, tag="Uploads")


class StartOptions(Document):
    total: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The upload's final size, so that an upload over the limit is refused at once."""


class PartOptions(Document):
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
        return uploads.start_upload(
            current_registry(), current_actor(), model, _receive_part(stack)
        )


@blueprint.patch("/models/<model>/uploads/<upload>")
@blueprint.input(PartOptions, location="query", arg_name="part")
@blueprint.output(UploadView)
@blueprint.doc(extensions=takes_file())
@allow("writer")
def continue_upload(model: str, upload: str, part: PartOptions) -> UploadView:
    """Add the next part to a resumable upload."""
    with ExitStack() as stack:
        return uploads.continue_upload(
            current_registry(), current_actor(), model, upload, part.offset, _receive_part(stack)
        )


@blueprint.get("/models/<model>/uploads/<upload>")
@blueprint.output(UploadView)
@allow("writer")
def get_upload(model: str, upload: str) -> UploadView:
    """Read how much of a resumable upload has arrived."""
    return uploads.get_upload(current_registry(), current_actor(), model, upload)


def _receive_part(stack: ExitStack) -> Path:
    if (path := receive_files(stack).files.get("file")) is None:
        raise Invalid("empty_file", "The upload is empty.")
    return path
