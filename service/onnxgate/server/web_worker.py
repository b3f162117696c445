"""gunicorn's threaded worker, changed so that a slow client holds no thread.

The stock worker reads a request in a thread with no time limit, and waits in its event loop for
a client to close. Here the loop does both without blocking, and a thread gets only a request that
has arrived. Uploads and downloads, which do hold a thread, have their own limited set of them.
"""

import logging
import selectors
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Semaphore
from typing import Any

from gunicorn.workers.gthread import TConn, ThreadWorker
from werkzeug.datastructures import Headers

from onnxgate.server.transfers import END_OF_HEADERS, SMALL_BODY_BYTES, RequestHead, busy_response

_MAX_HEADER_BYTES = 2**16
_BLOCK_BYTES = 2**16
#: Closing a socket with unread data resets it, which can destroy a response on its way.
_LINGER_SECONDS = 2
_HEADERS_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n\r\n"
#: A fleet's downloads are looked up a few at a time, or they would take the interpreter from
#: every other request. The wait is limited, because an outage makes each lookup slow.
_LOOKUPS_AT_ONCE = 2
_LOOKUP_WAIT_SECONDS = 5

log = logging.getLogger("onnxgate.requests")


@dataclass(frozen=True)
class _Wait:
    received: bytearray = field(default_factory=bytearray)
    since: float = field(default_factory=time.monotonic)


class WebWorker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Both are ordered by age.
        self._arriving: dict[TConn, _Wait] = {}
        self._closing: dict[TConn, _Wait] = {}
        self._transfers: set[socket.socket] = set()
        self._transfer_threads = ThreadPoolExecutor(self.app.settings.api_transfers)
        self._lookups = Semaphore(_LOOKUPS_AT_ONCE)

    def load_wsgi(self) -> None:
        self.wsgi = partial(self._respond, self.app.wsgi())

    def enqueue_req(self, conn: TConn) -> None:
        conn.init()
        conn.sock.setblocking(False)
        self._receive(conn, _Wait(bytearray(conn.parser.unreader.take_buffered())))

    def handle_request(self, req: Any, conn: TConn) -> bool:
        if req.method not in ("GET", "HEAD") and _is_abandoned(req, conn):
            return False  # its sender has given up, and may have sent it again
        try:
            return bool(super().handle_request(req, conn))
        except TimeoutError:  # the client has stopped reading
            return False

    def _keepalive_after(self, conn: TConn, keepalive: bool) -> bool:
        """Discard what has arrived of an unread body, and wait for no more."""
        with suppress(OSError):
            conn.sock.setblocking(False)
            return keepalive and bool(conn.parser.finish_body(max_bytes=SMALL_BODY_BYTES + 1))
        return False

    def finish_request(self, conn: TConn, fs: Future[bool]) -> None:
        self._transfers.discard(conn.sock)
        if fs.cancelled() or fs.exception() or fs.result():
            super().finish_request(conn, fs)
        else:
            self._close_gently(conn)

    def murder_pending(self) -> None:
        """gunicorn calls this on every turn of its loop."""
        now, patience = time.monotonic(), self.app.settings.read_timeout_seconds
        for waiting, seconds in ((self._closing, _LINGER_SECONDS), (self._arriving, patience)):
            while waiting:
                oldest, wait = next(iter(waiting.items()))
                if now - wait.since < seconds and self.nr_conns < self.worker_connections:
                    break
                self._close(oldest)
        if not self.alive:  # a request that has not begun must not delay the shutdown
            for conn, wait in list(self._arriving.items()):
                if now - wait.since > _LINGER_SECONDS and END_OF_HEADERS not in wait.received:
                    self._close(conn)

    def _receive(self, conn: TConn, wait: _Wait, _: object = None) -> None:
        block, received = _read(conn), wait.received
        received += block or b""
        head = RequestHead.of(received)
        if head and (len(received) >= head.size or block == b""):
            self._unwatch(conn)
            conn.parser.unreader.unread(received)
            self._start(conn, head)
        elif block == b"":
            self._close(conn)
        elif head is None and len(received) > _MAX_HEADER_BYTES:
            self._close_gently(conn, _HEADERS_TOO_LARGE)
        elif conn not in self._arriving:
            self._arriving[conn] = wait
            self._on_input(conn, partial(self._receive, conn, wait))

    def _start(self, conn: TConn, head: RequestHead) -> None:
        if not head.is_transfer:
            super().enqueue_req(conn)
        elif len(self._transfers) < self.app.settings.api_transfers:
            self._transfers.add(conn.sock)
            handled = self._transfer_threads.submit(self.handle, conn)
            handled.add_done_callback(partial(self.method_queue.defer, self.finish_request, conn))
        else:
            log.info("A transfer was refused", extra={"fields": {"status": 503}})
            self._close_gently(conn, busy_response())

    def _respond(self, app: Callable[..., Any], environ: dict[str, Any], start: object) -> Any:
        """A download's body is sent after this returns."""
        if environ["REQUEST_METHOD"] != "GET" or environ["gunicorn.socket"] not in self._transfers:
            return app(environ, start)
        has_turn = self._lookups.acquire(timeout=_LOOKUP_WAIT_SECONDS)
        try:
            return app(environ, start)
        finally:
            if has_turn:
                self._lookups.release()

    def _close_gently(self, conn: TConn, last_response: bytes = b"") -> None:
        self._unwatch(conn)
        try:
            conn.sock.setblocking(False)
            conn.sock.send(last_response)
            conn.sock.shutdown(socket.SHUT_WR)
        except OSError:
            self._close(conn)
        else:
            self._closing[conn] = _Wait()
            self._on_input(conn, partial(self._discard_input, conn))

    def _discard_input(self, conn: TConn, _: object) -> None:
        if _read(conn) == b"":
            self._close(conn)

    def _on_input(self, conn: TConn, callback: Callable[[object], None]) -> None:
        self.poller.register(conn.sock, selectors.EVENT_READ, callback)

    def _unwatch(self, conn: TConn) -> None:
        if self._arriving.pop(conn, None) or self._closing.pop(conn, None):
            self.poller.unregister(conn.sock)

    def _close(self, conn: TConn) -> None:
        self._unwatch(conn)
        self.nr_conns -= 1
        conn.close()


def _is_abandoned(request: Any, conn: TConn) -> bool:
    """Whether the client closed after a whole request. One that broke off gets an error instead."""
    length = Headers(request.headers).get("Content-Length", 0, int)
    is_whole = len(conn.parser.unreader.buf.getvalue()) >= length
    return is_whole and _read(conn, socket.MSG_PEEK) == b""


def _read(conn: TConn, flags: int = 0) -> bytes | None:
    """What has arrived: None if nothing has yet, and empty if the client has closed."""
    try:
        return bytes(conn.sock.recv(_BLOCK_BYTES, flags | socket.MSG_DONTWAIT))
    except BlockingIOError:
        return None
    except OSError:
        return b""
