"""The base of every subject: the connection, and the types that their signatures share."""

import os
from typing import Self

from onnxgate.client.connection import Connection, Progress

AnyPath = str | os.PathLike[str]
Ref = int | str


class ConnectionMethods:
    #: Uploads are sent in parts of at most this size.
    part_bytes = 256 * 2**20

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 120,
        progress: Progress | None = None,
    ) -> None:
        """Create a client. It connects on the first request.

        `url` defaults to `ONNXGATE_URL`, or else `http://127.0.0.1:8420`. `token` defaults to
        `ONNXGATE_TOKEN`. `timeout` is the seconds that one network read or write may take.
        `progress(task, done, total)` is called with the bytes transferred so far, or with a job's
        stage and `None` for both numbers.
        """
        self._connection = Connection(url, token, timeout, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The registry's address."""
        return self._connection.url

    @url.setter
    def url(self, url: str) -> None:
        self._connection.url = url

    def close(self) -> None:
        """Close the network connections. A later request opens new ones."""
        self._connection.close()
