"""Routes that start a job: push, add goldens, edit, check, export and explain."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from apiflask import APIBlueprint
from flask import request, url_for

from onnxgate.api.common.api_version import for_caller
from onnxgate.api.common.bodies import document_with_key, receive_files
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import takes_file
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.base import Document, Label, Text, model_name
from onnxgate.domain.documents.parsing import parse_document
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Invalid
from onnxgate.domain.explanation import ExplainRequest
from onnxgate.domain.exports import ExportRequest
from onnxgate.domain.goldens import GoldensRequest
from onnxgate.domain.jobs import EditRequest, JobView, Publishing, PushRequest, RecheckRequest
from onnxgate.hashing import file_sha256
from onnxgate.registry.idempotency import IdempotencyKey
from onnxgate.registry.jobs import submissions, uploads

blueprint = APIBlueprint("submissions", __name__, tag="Versions")

#: A new job, and the headers that say where to read it.
Accepted = tuple[JobView, dict[str, str]]

_MAX_KEY_LENGTH = 255
_DOCUMENT_OPTIONS = ("steps", "tags", "metrics", "files", "exclude")
_PUSH_DOCUMENT = {
    "type": "object",
    "description": "`upload`, the id of a resumable upload, and any of the query's options.",
}


class PushOptions(Publishing):
    """Each can also be a field of a multipart body."""

    all_files: bool = False
    """Keep every file of the archive that is not hidden, as a companion file."""
    files: str | None = None
    """A JSON list of the archive's files to keep."""
    exclude: str | None = None
    """A JSON list of patterns for files to leave out."""
    steps: str | None = None
    """A JSON list of steps, which replace the policy's `on_upload` steps."""
    graph: Label | None = None
    """Of several graphs, the one that the steps are for."""
    goldens: Label | None = None
    """A resumable upload's id, or `generate`. In a multipart body, the golden file itself."""
    reference: Label | None = None
    """As `goldens`, for inputs with the training framework's own outputs."""
    replace_goldens: bool = False
    append_goldens: bool = False
    description: Text | None = None
    tags: str | None = None
    """A JSON object."""
    metrics: str | None = None
    """A JSON object of numbers."""


@blueprint.post("/models/<model>/versions")
@blueprint.input(PushOptions, location="query", arg_name="query")
@blueprint.output(JobView, status_code=202)
@blueprint.doc(
    extensions=takes_file("goldens", "reference", document=_PUSH_DOCUMENT), tags=["Uploads"]
)
@allow("writer")
def push(model: str, query: PushOptions) -> Accepted:
    """Upload a model: an ONNX file, or a zip or tar with one or more and their other files.

    One job stores it, reads its goldens, checks it, applies the steps and publishes the result.
    """
    model_name(model)
    with ExitStack() as stack:
        options = _parse_options(query.model_dump(exclude_unset=True))
        files, options_in_body = _push_body(stack)
        options |= options_in_body
        push_request = validate(PushRequest, options, "the request")
        if "file" not in files and push_request.upload is None:
            raise Invalid("empty_file", "The upload is empty, so it is not an ONNX model.")
        with _as_uploads(model, push_request, files) as (upload_ids, key):
            fields = {"upload" if name == "file" else name: id_ for name, id_ in upload_ids.items()}
            push_request = push_request.model_copy(update=fields)
            registry, actor = current_registry(), current_actor()
            return _accepted(submissions.push(registry, actor, model, push_request, key))


@blueprint.post("/models/<model>/goldens")
@blueprint.input(GoldensRequest, location="query", arg_name="query")
@blueprint.output(JobView, status_code=202)
@blueprint.doc(extensions=takes_file(), tags=["Goldens"])
@allow("writer")
def add_goldens(model: str, query: GoldensRequest) -> Accepted:
    """Upload golden cases, and check the version again.

    Missing expected outputs are recorded from that version.
    """
    with (
        ExitStack() as stack,
        _as_uploads(model, query, receive_files(stack).files) as (upload_ids, key),
    ):
        query = query.model_copy(update={"upload": upload_ids.get("file", query.upload)})
        job = submissions.add_goldens(current_registry(), current_actor(), model, query, key)
        return _accepted(job)


@blueprint.post(f"{VERSION}/edits")
@blueprint.input(EditRequest, arg_name="body")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def edit(model: str, ref: str, body: EditRequest) -> Accepted:
    """Make a new version by applying steps: all of them or none."""
    registry, actor = current_registry(), current_actor()
    return _accepted(submissions.edit(registry, actor, model, ref, body, _idempotency_key(body)))


@blueprint.post(f"{VERSION}/checks")
@blueprint.input(RecheckRequest, arg_name="body")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def check(model: str, ref: str, body: RecheckRequest) -> Accepted:
    """Run the gate again, or make a dry run of it."""
    registry, actor = current_registry(), current_actor()
    return _accepted(submissions.check(registry, actor, model, ref, body, _idempotency_key(body)))


@blueprint.post(f"{VERSION}/exports")
@blueprint.input(ExportRequest, arg_name="body")
@blueprint.output(JobView, status_code=202)
@blueprint.doc(tags=["Exports"])
@allow("writer")
def export(model: str, ref: str, body: ExportRequest) -> Accepted:
    """Convert a version, and prove the result on the golden set."""
    registry, actor = current_registry(), current_actor()
    return _accepted(submissions.export(registry, actor, model, ref, body, _idempotency_key(body)))


@blueprint.post(f"{VERSION}/explanations")
@blueprint.input(ExplainRequest, arg_name="body")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def explain(model: str, ref: str, body: ExplainRequest) -> Accepted:
    """Find where a version's difference from another enters. See the job's `result.explanation`."""
    registry, actor = current_registry(), current_actor()
    return _accepted(submissions.explain(registry, actor, model, ref, body, _idempotency_key(body)))


def _accepted(job: JobView) -> Accepted:
    return for_caller(job), {"Location": url_for("jobs.queries.get_job", job=job.id)}


def _idempotency_key(body: Document) -> IdempotencyKey | None:
    return IdempotencyKey.of(_key_header(), request.path, body)


def _key_header() -> str | None:
    key = request.headers.get("Idempotency-Key")
    if key and len(key) > _MAX_KEY_LENGTH:
        raise Invalid(
            "invalid_request", f"An Idempotency-Key has at most {_MAX_KEY_LENGTH} characters."
        )
    return key


def _push_body(stack: ExitStack) -> tuple[dict[str, Path], dict[str, Any]]:
    """The files and the options in the body of a push."""
    if request.mimetype == "application/json":
        document = request.get_json()
    else:
        received = receive_files(stack, "goldens", "reference")
        is_raw = request.mimetype != "multipart/form-data" and "file" in received.files
        # `curl -d` and `curl --data-binary` send the same content type, so the body must tell.
        if not (document := is_raw and document_with_key(received.files["file"], "upload")):
            return received.files, _parse_options(received.fields)
    return {}, validate(PushRequest, document, "the request").model_dump(exclude_unset=True)


def _parse_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: parse_document(value.encode(), f"`{key}`") if key in _DOCUMENT_OPTIONS else value
        for key, value in options.items()
    }


@contextmanager
def _as_uploads(
    model: str, body: Document, files: Mapping[str, Path]
) -> Iterator[tuple[dict[str, str], IdempotencyKey | None]]:
    """Store the files as uploads, and afterwards discard those that no job uses."""
    registry, header = current_registry(), _key_header()
    digests = [file_sha256(path) for path in files.values()] if header else []
    upload_ids: dict[str, str] = {}
    try:
        for field, path in files.items():
            upload_ids[field] = uploads.start_upload(registry, current_actor(), model, path).id
        yield upload_ids, IdempotencyKey.of(header, request.path, body, *digests)
    finally:
        if upload_ids:
            uploads.discard_unused(registry, list(upload_ids.values()))
