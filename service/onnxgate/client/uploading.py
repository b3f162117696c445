"""Upload in parts, so that a broken connection or a killed process costs a part, not the file."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from onnxgate.client.connection import RETRY_PAUSES, Connection, path
from onnxgate.client.disk import cache_folder, key_of, locked
from onnxgate.client.sources import Source
from onnxgate.domain.errors import Invalid, NotFound, Problem, Unavailable
from onnxgate.domain.jobs import UploadView

_WORTH_RESUMING = ("incomplete_body", "wrong_offset")
_SMALLEST_PART = 2**16


class UploadCalls(Connection):
    part_bytes = 256 * 2**20

    def _upload(self, model: str, source: Source) -> str:
        """Store the bytes on the server, and give the id by which a job can take them."""
        fingerprint = source.fingerprint()
        with ExitStack() as stack:
            bookmark = None
            if source.size > self.part_bytes:
                bookmark = stack.enter_context(_bookmark(key_of(self.url, model, fingerprint)))
            upload = self._send_parts(model, source, bookmark)
        if source.fingerprint() != fingerprint:
            raise Invalid("file_changed", f"{source.name} changed while it was being sent.")
        return upload.id

    def _send_parts(self, model: str, source: Source, bookmark: Path | None) -> UploadView:
        upload = self._interrupted_upload(model, bookmark.read_text()) if bookmark else None
        pauses, most = iter(RETRY_PAUSES), self.part_bytes
        while upload is None or upload.size < source.size:
            try:
                upload = self._send_part(model, source, upload, most)
                pauses = iter(RETRY_PAUSES)
            except Problem as problem:
                passing = isinstance(problem, Unavailable) or problem.code in _WORTH_RESUMING
                if not passing or (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)
                # A line that breaks often may never carry a whole large part.
                most = max(min(most, source.size) // 4, min(most, _SMALLEST_PART))
                if upload:  # the part may have arrived, and only its answer been lost
                    upload = self._call(UploadView, "GET", _upload_path(model, upload.id))
            if bookmark and upload:
                with suppress(OSError):
                    bookmark.write_text(upload.id)
        return upload

    def _interrupted_upload(self, model: str, upload: str) -> UploadView | None:
        try:
            return self._call(UploadView, "GET", _upload_path(model, upload)) if upload else None
        except Problem as problem:
            if problem.status != NotFound.status:  # it has expired, or is another token's
                raise
            return None

    def _send_part(
        self, model: str, source: Source, upload: UploadView | None, most: int
    ) -> UploadView:
        start = upload.size if upload else 0
        length = min(most, source.size - start)

        def blocks() -> Iterator[bytes]:
            sent = start
            for block in source.blocks(start, length):
                yield block
                self._tell(f"Uploading {source.name}", sent := sent + len(block), source.size)

        return self._call(
            UploadView,
            "PATCH" if upload else "POST",
            _upload_path(model, upload.id if upload else None),
            params={"offset": start} if upload else {"total": source.size},
            headers={"Content-Length": str(length), "Content-Type": "application/octet-stream"},
            content=blocks(),
        )


@contextmanager
def _bookmark(key: str) -> Iterator[Path | None]:
    """A file for an upload's id, which outlives only a run that fails.

    None if the cache cannot be written, or another process is sending the same bytes.
    """
    file = cache_folder() / "uploads" / key
    with ExitStack() as stack:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            ours = stack.enter_context(locked(file, wait=False))
        except OSError:
            ours = False
        yield file if ours else None
        if ours:
            file.unlink(missing_ok=True)


def _upload_path(model: str, upload: str | None) -> str:
    return path("models", model, "uploads", *([upload] if upload else []))
