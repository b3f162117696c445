"""Upload in parts, so that a broken connection or a killed process loses at most one part."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from onnxgate.client.connection import Connection, model_path
from onnxgate.client.disk import cache_folder, hashed_name, locked
from onnxgate.client.retries import is_unavailable, with_retries
from onnxgate.client.reuse.deltas import delta_part
from onnxgate.client.reuse.files import RemoteFile
from onnxgate.client.reuse.plans import plan_push
from onnxgate.client.sources import UploadSource
from onnxgate.domain.chunks import Range
from onnxgate.domain.deltas import MAX_DELTA_BYTES, Copy, new_ranges, spans
from onnxgate.domain.errors import Invalid, NotFound, Problem
from onnxgate.domain.jobs import UploadView

_RESUMABLE_CODES = ("incomplete_body", "wrong_offset")
#: A file to copy from is gone or damaged, or the server does not take this delta.
_DELTA_REFUSALS = (
    *("delta_mismatch", "version_not_found", "model_not_found"),
    *("invalid_request", "json_too_large"),
)
_MIN_PART_BYTES = 2**16
#: What has to be sent is cut into about this many parts, so that a break loses little of it.
_PARTS = 8
#: The least that is worth a part of its own. The worker copies an upload of several into one file.
_MIN_PLAIN_BYTES = 8 * 2**20
_MIN_DELTA_BYTES = 2**17


def upload(
    connection: Connection,
    model: str,
    source: UploadSource,
    part_bytes: int,
    *,
    reuse: bool = False,
) -> str:
    """Store the bytes on the server, and return the id to start a job with.

    With `reuse`, the server copies those that the model's versions have.
    """
    fingerprint = source.fingerprint()
    key = hashed_name(connection.url, model, fingerprint)
    copies = plan_push(connection, model, source) if reuse else []
    is_one_part = not copies and source.size <= min(part_bytes, _MIN_PLAIN_BYTES)
    with nullcontext() if is_one_part else _resume_file(key) as resume_file:
        upload_id = _ResumableUpload(connection, model, source, part_bytes, copies).run(resume_file)
    if source.fingerprint() != fingerprint:
        raise Invalid("file_changed", f"{source.name} changed while it was being sent.")
    return upload_id


class _ResumableUpload:
    def __init__(
        self,
        connection: Connection,
        model: str,
        source: UploadSource,
        part_bytes: int,
        copies: Sequence[Copy[RemoteFile]],
    ) -> None:
        self._connection = connection
        self._model = model
        self._source = source
        self._part_bytes = part_bytes
        self._copies = copies
        new_bytes = sum(length for _, length in new_ranges(spans(copies, 0, source.size)))
        self._new_bytes_per_delta = max(math.ceil(new_bytes / _PARTS), _MIN_DELTA_BYTES)
        self._plain_bytes = max(math.ceil(source.size / _PARTS), _MIN_PLAIN_BYTES)
        #: What the server has. None until the first part arrives.
        self._stored: UploadView | None = None

    def run(self, resume_file: Path | None) -> str:
        if resume_file and (earlier_id := resume_file.read_text()):
            self._stored = self._find_earlier(earlier_id)
        while self._stored is None or self._stored.size < self._source.size:
            self._stored = with_retries(
                self._send_part, retry_if=_is_resumable, before_retry=self._recover
            )
            if resume_file:
                with suppress(OSError):
                    resume_file.write_text(self._stored.id)
        return self._stored.id

    def _send_part(self) -> UploadView:
        stored, source = self._stored, self._source
        if stored and stored.size >= source.size:  # only the last part's response was lost
            return stored
        start = stored.size if stored else 0
        length = min(self._part_bytes, source.size - start)
        if self._copies:
            end = start + min(length, MAX_DELTA_BYTES)
            part = delta_part(source, spans(self._copies, start, end), self._new_bytes_per_delta)
            try:
                stored = self._send(*part)
            except Problem as problem:
                if problem.code not in _DELTA_REFUSALS:
                    raise
                self._copies = []
            else:
                self._report(stored.size)  # the part may end with a copy
                return stored
        return self._send(b"", [(start, min(length, self._plain_bytes))])

    def _send(self, delta: bytes, ranges: list[Range]) -> UploadView:
        stored, size = self._stored, len(delta) + sum(length for _, length in ranges)
        place = {"offset": stored.size} if stored else {"total": self._source.size}
        return self._connection.call(
            UploadView,
            "PATCH" if stored else "POST",
            model_path(self._model, "uploads", *([stored.id] if stored else [])),
            params=place | ({"delta": True} if delta else {}),
            headers={"Content-Length": str(size), "Content-Type": "application/octet-stream"},
            content=self._blocks(delta, ranges),
        )

    def _blocks(self, delta: bytes, ranges: list[Range]) -> Iterator[bytes]:
        yield delta
        for start, length in ranges:
            position = start
            for block in self._source.blocks(start, length):
                yield block
                position += len(block)
                self._report(position)

    def _report(self, position: int) -> None:
        source = self._source
        self._connection.report_progress(f"Uploading {source.name}", position, source.size)

    def _recover(self) -> None:
        # A connection that breaks often may never carry a whole large part.
        quarter = min(self._part_bytes, self._source.size) // 4
        self._part_bytes = max(quarter, min(self._part_bytes, _MIN_PART_BYTES))
        if self._stored:  # the part may have arrived, and only its response been lost
            self._stored = self._get(self._stored.id)

    def _find_earlier(self, upload_id: str) -> UploadView | None:
        try:
            return self._get(upload_id)
        except Problem as problem:
            if problem.status != NotFound.status:
                raise
            return None  # it has expired, or belongs to another token

    def _get(self, upload_id: str) -> UploadView:
        path = model_path(self._model, "uploads", upload_id)
        return self._connection.call(UploadView, "GET", path)


def _is_resumable(error: Exception) -> bool:
    return is_unavailable(error) or (isinstance(error, Problem) and error.code in _RESUMABLE_CODES)


@contextmanager
def _resume_file(key: str) -> Iterator[Path | None]:
    """A file for an upload's id. It is kept only if the upload fails.

    None if the cache cannot be written, or another process is sending the same bytes.
    """
    file = cache_folder() / "uploads" / key
    with ExitStack() as stack:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            acquired = stack.enter_context(locked(file, wait=False))
        except OSError:
            acquired = False
        yield file if acquired else None
        if acquired:
            file.unlink(missing_ok=True)
