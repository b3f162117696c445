"""POST to an allowed address: no proxy, no redirect, and one time limit for the whole exchange."""

import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address

from onnxgate.domain.allow_list import Address, AllowList, Url, not_allowed
from onnxgate.domain.errors import Problem, byte_size
from onnxgate.registry.webhooks.outbox import Reply

_CONNECT_SECONDS = 5
_MAX_ADDRESSES = 4
_MAX_ANSWER_BYTES = 2**18


def post(
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    allowed: str,
    seconds: float,
    wants_answer: bool,
) -> Reply:
    """`allowed` is the operator's allow-list."""
    late = threading.Event()
    try:
        url_parts = Url.parse(url)
        with (
            _connect(url_parts, AllowList.parse(allowed)) as plain,
            _deadline(plain, seconds, late),
        ):
            reply = _exchange(url_parts, plain, headers, body, wants_answer)
    except Problem as problem:
        reply = Reply(failure=problem.detail)
    except OSError as error:
        reply = Reply(failure=f"The connection failed: {error.strerror or error}.")
    except (HTTPException, ValueError):
        reply = Reply(failure="Its answer broke off, or is not HTTP.")
    return Reply(failure=f"It did not answer within {seconds:g} s.") if late.is_set() else reply


def resolve(host: str) -> list[Address]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _connect(url_parts: Url, allowed: AllowList) -> socket.socket:
    """The name is resolved once, so the address that was judged is the one connected to."""
    if not allowed.could_allow(url_parts.host):
        raise not_allowed(url_parts.host)
    found = resolve(url_parts.host)
    usable = [address for address in found if allowed.allows(url_parts.host, address)]
    if not usable:
        raise not_allowed(url_parts.host, *found)
    *earlier, last = usable[:_MAX_ADDRESSES]
    for address in earlier:
        with suppress(OSError):
            return socket.create_connection((str(address), url_parts.port), _CONNECT_SECONDS)
    return socket.create_connection((str(last), url_parts.port), _CONNECT_SECONDS)


@contextmanager
def _deadline(plain: socket.socket, seconds: float, late: threading.Event) -> Iterator[None]:
    """A socket's own timeout starts again with each byte, so a trickle would never reach it."""

    def cut() -> None:
        late.set()
        with suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    plain.settimeout(None)
    with plain.dup() as duplicate:  # TLS takes the original over
        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _exchange(
    url_parts: Url,
    plain: socket.socket,
    headers: Mapping[str, str],
    body: bytes,
    wants_answer: bool,
) -> Reply:
    with closing(HTTPConnection(url_parts.host, url_parts.port)) as connection:
        connection.auto_open = False
        connection.sock = (
            ssl.create_default_context().wrap_socket(plain, server_hostname=url_parts.host)
            if url_parts.secure
            else plain
        )
        connection.request("POST", url_parts.target, body, {"Host": url_parts.authority, **headers})
        with connection.getresponse() as response:
            answer = response.read(_MAX_ANSWER_BYTES + 1) if wants_answer else b""
    if len(answer) > _MAX_ANSWER_BYTES:
        return Reply(response.status, failure=f"Its answer is over {byte_size(_MAX_ANSWER_BYTES)}.")
    return Reply(response.status, answer)
