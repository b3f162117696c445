"""Upload in parts, so that a broken connection or a killed process loses at most one part."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from onnxgate.client.connection import Connection, model_path
from onnxgate.client.disk import cache_folder, hashed_name, locked
from onnxgate.client.retries import is_unavailable, with_retries
from onnxgate.client.sources import UploadSource
from onnxgate.domain.errors import Invalid, NotFound, Problem
from onnxgate.domain.jobs import UploadView

_RESUMABLE_CODES = ("incomplete_body", "wrong_offset")
_MIN_PART_BYTES = 2**16


def upload(connection: Connection, model: str, source: UploadSource, part_bytes: int) -> str:
    """Store the bytes on the server, and return the id to start a job with."""
    fingerprint = source.fingerprint()
    key = hashed_name(connection.url, model, fingerprint)
    with _resume_file(key) if source.size > part_bytes else nullcontext() as resume_file:
        upload_id = _ResumableUpload(connection, model, source, part_bytes).run(resume_file)
    if source.fingerprint() != fingerprint:
        raise Invalid("file_changed", f"{source.name} changed while it was being sent.")
    return upload_id


class _ResumableUpload:
    def __init__(
        self, connection: Connection, model: str, source: UploadSource, part_bytes: int
    ) -> None:
        self._connection = connection
        self._model = model
        self._source = source
        self._part_bytes = part_bytes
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
        return self._connection.call(
            UploadView,
            "PATCH" if stored else "POST",
            model_path(self._model, "uploads", *([stored.id] if stored else [])),
            params={"offset": start} if stored else {"total": source.size},
            headers={"Content-Length": str(length), "Content-Type": "application/octet-stream"},
            content=self._blocks(start, length),
        )

    def _blocks(self, start: int, length: int) -> Iterator[bytes]:
        task, sent = f"Uploading {self._source.name}", start
        for block in self._source.blocks(start, length):
            yield block
            sent += len(block)
            self._connection.report_progress(task, sent, self._source.size)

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
