"""Read request bodies: small documents into memory, and files onto disk."""

import base64
import hashlib
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import RawIOBase
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING, Any, TypeVar

from flask import Request, current_app, request
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import ClientDisconnected
from werkzeug.formparser import FormDataParser

from onnxgate.api.common.context import ViewT, current_registry
from onnxgate.domain.documents.parsing import parse_document
from onnxgate.domain.errors import Invalid, Malformed, TooLarge, byte_size
from onnxgate.registry.jobs.uploads import require_size, require_space

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

BlockT = TypeVar("BlockT", bound=bytes | memoryview)

_BLOCK_BYTES = 2**20
_BINARY = re.compile(rb"[\x00-\x08]")
_CONTENT_DIGEST = re.compile(r"(sha-256|sha-512)=:([A-Za-z0-9+/=]*):")


def document_limit(what: str, max_bytes: int) -> Callable[[ViewT], ViewT]:
    """Give a route's document a name in messages, and a lower limit than other requests have."""

    def mark(view: ViewT) -> ViewT:
        vars(view)["document_limit"] = (what, max_bytes)
        return view

    return mark


class DocumentRequest(Request):
    def get_json(self, force: bool = False, silent: bool = False, cache: bool = True) -> Any:
        """The body as JSON or YAML, whatever its content type says. A POST needs no body."""
        limit = current_registry().settings.max_request_bytes
        view = current_app.view_functions[self.endpoint or ""]
        what, own_limit = getattr(view, "document_limit", ("the request", limit))
        body = bytearray()
        blocks = _blocks()
        while max(len(body), self.content_length or 0) <= limit:
            if (block := next(blocks, None)) is None:
                document = parse_document(bytes(body), what, min(limit, own_limit))
                if document is None and self.method == "PUT":  # it would erase the stored document
                    raise Invalid("invalid_request", "The request is empty. To clear, send `{}`.")
                return {} if document is None else document
            body += block
        raise TooLarge(
            "json_too_large",
            f"The request is over {byte_size(limit)}, the limit of ONNXGATE_MAX_REQUEST_BYTES.",
        )


@dataclass(frozen=True)
class ReceivedBody:
    """A raw or multipart body. `files` are keyed by field name, and a raw body is `file`."""

    files: dict[str, Path]
    fields: dict[str, str]


def receive_files(stack: ExitStack, *own_fields: str) -> ReceivedBody:
    """Write the body to temporary files, which are deleted when `stack` closes.

    A file field that is not in `own_fields` counts as `file`. Several files in one field become
    a tar.
    """
    require_space(current_registry(), request.content_length or 0)
    if request.mimetype != "multipart/form-data":
        file = write_temporary(stack, _blocks())
        return ReceivedBody({"file": file} if file.stat().st_size else {}, {})

    parser = FormDataParser(
        lambda *_, **__: _temporary_file(stack),
        max_form_memory_size=max(current_registry().settings.max_request_bytes, _BLOCK_BYTES),
        max_form_parts=500,
        silent=False,
    )
    body: Any = _BlockStream(_within_limit(_blocks()))
    try:
        _, form, parts = parser.parse(body, request.mimetype, None, dict(request.mimetype_params))
    except ValueError as error:
        raise Malformed("malformed_multipart", f"Cannot read the multipart body: {error}") from None
    grouped: dict[str, list[FileStorage]] = {}
    for field, part in parts.items(multi=True):
        # For a file that was not chosen, a browser sends a part with no name and no bytes.
        if part.filename or _flushed_path(part.stream).stat().st_size:
            grouped.setdefault(field if field in own_fields else "file", []).append(part)
    # Swagger UI sends it as an empty text.
    fields = {key: text for key, text in form.items() if text or key not in ("file", *own_fields)}
    return ReceivedBody({field: _as_one_file(stack, grouped[field]) for field in grouped}, fields)


def write_temporary(stack: ExitStack, blocks: Iterable[bytes | memoryview]) -> Path:
    """A file that lasts until `stack` closes. Writing stops at the upload limit or the reserve."""
    target = _temporary_file(stack)
    target.writelines(_within_limit(blocks))
    return _flushed_path(target)


def document_with_key(body: Path, key: str) -> Any:
    """A raw body as a document, if it is text that has this key. None if it is a file."""
    limit = current_registry().settings.max_request_bytes
    if body.stat().st_size > limit or _BINARY.search(raw := body.read_bytes()):
        return None
    has_key = re.search(rf"""\b{key}["']?\s*:""".encode(), raw)
    return parse_document(raw, "the request", limit) if has_key else None


def _blocks() -> Iterator[bytes]:
    """The body, checked at its end against Content-Length and Content-Digest."""
    expected = dict(_CONTENT_DIGEST.findall(request.headers.get("Content-Digest", "")))
    digests = {name: hashlib.new(name.replace("-", "")) for name in expected}
    size = 0
    try:
        for block in iter(partial(request.stream.read, _BLOCK_BYTES), b""):
            size += len(block)
            for digest in digests.values():
                digest.update(block)
            yield block
        complete = size >= (request.content_length or 0)
    except (OSError, ClientDisconnected):  # a stall, a reset or a broken chunk
        complete = False
    if not complete:
        raise Malformed("incomplete_body", f"The body broke off after {size} bytes. Send it again.")
    for name, digest in digests.items():
        if base64.b64encode(digest.digest()).decode() != expected[name]:
            raise Malformed("digest_mismatch", "The body does not match its Content-Digest.")


def _within_limit(blocks: Iterable[BlockT]) -> Iterator[BlockT]:
    size = 0
    for block in blocks:
        require_size(current_registry(), size := size + len(block))
        require_space(current_registry(), len(block))
        yield block


def _temporary_file(stack: ExitStack) -> IO[bytes]:
    scratch = current_registry().settings.scratch_dir
    file = stack.enter_context(NamedTemporaryFile(dir=scratch))  # noqa: SIM115
    Path(file.name).chmod(0o644)  # it becomes a blob, which workers read under their own user
    return file


def _flushed_path(file: IO[bytes]) -> Path:
    file.flush()
    return Path(file.name)


def _as_one_file(stack: ExitStack, parts: list[FileStorage]) -> Path:
    if len(parts) == 1:
        return _flushed_path(parts[0].stream)
    target = _temporary_file(stack)
    with tarfile.open(fileobj=target, mode="w") as archive:
        for part in parts:
            entry = tarfile.TarInfo(part.filename or "unnamed")
            entry.size = _flushed_path(part.stream).stat().st_size
            archive.addfile(entry, part.stream)
    return _flushed_path(target)


class _BlockStream(RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._unread = memoryview(b"")

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        self._unread = self._unread or memoryview(next(self._blocks, b""))
        taken, self._unread = self._unread[: len(target)], self._unread[len(target) :]
        target[: len(taken)] = taken
        return len(taken)
