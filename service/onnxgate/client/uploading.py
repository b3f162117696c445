"""Upload in parts, so that a broken connection costs one part and not the file."""

import time
from collections.abc import Iterator

from onnxgate.client.connection import RETRY_PAUSES, Connection, path
from onnxgate.client.sources import Source
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.views import UploadView

_WORTH_RESUMING = ("incomplete_body", "wrong_offset")


class UploadCalls(Connection):
    part_bytes = 256 * 2**20

    def _upload(self, model: str, source: Source) -> str:
        """Store the bytes on the server, and give the id by which a job can take them."""
        upload: UploadView | None = None
        pauses = iter(RETRY_PAUSES)
        while upload is None or upload.size < source.size:
            try:
                upload = self._send_part(model, source, upload)
                pauses = iter(RETRY_PAUSES)
            except Problem as problem:
                passing = isinstance(problem, Unavailable) or problem.code in _WORTH_RESUMING
                if not passing or (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)
                if upload:  # the part may have arrived, and only its answer been lost
                    upload = self._call(UploadView, "GET", _upload_path(model, upload))
        return upload.id

    def _send_part(self, model: str, source: Source, upload: UploadView | None) -> UploadView:
        start = upload.size if upload else 0
        length = min(self.part_bytes, source.size - start)

        def blocks() -> Iterator[bytes]:
            sent = start
            for block in source.blocks(start, length):
                yield block
                self._tell(f"Uploading {source.name}", sent := sent + len(block), source.size)

        return self._call(
            UploadView,
            "PATCH" if upload else "POST",
            _upload_path(model, upload),
            params={"offset": start} if upload else {"total": source.size},
            headers={"Content-Length": str(length), "Content-Type": "application/octet-stream"},
            content=blocks(),
        )


def _upload_path(model: str, upload: UploadView | None) -> str:
    return path("models", model, "uploads", *([upload.id] if upload else []))
