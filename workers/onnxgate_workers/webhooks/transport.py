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
from onnxgate.registry.webhooks.deliveries import Reply

_CONNECT_SECONDS = 5
_MOST_ADDRESSES = 4
_LARGEST_ANSWER = 2**18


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
        place = Url.parse(url)
        with _connect(place, AllowList.parse(allowed)) as plain, _cut_off(plain, seconds, late):
            reply = _exchange(place, plain, headers, body, wants_answer)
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


def _connect(place: Url, allowed: AllowList) -> socket.socket:
    """The name is resolved once, so the address that was judged is the one connected to."""
    if not allowed.could_allow(place.host):
        raise not_allowed(place.host)
    found = resolve(place.host)
    usable = [address for address in found if allowed.allows(place.host, address)]
    if not usable:
        raise not_allowed(place.host, *found)
    *earlier, last = usable[:_MOST_ADDRESSES]
    for address in earlier:
        with suppress(OSError):
            return socket.create_connection((str(address), place.port), _CONNECT_SECONDS)
    return socket.create_connection((str(last), place.port), _CONNECT_SECONDS)


@contextmanager
def _cut_off(plain: socket.socket, seconds: float, late: threading.Event) -> Iterator[None]:
    """A socket's own timeout starts anew with each byte, so a trickle would never reach it."""

    def cut() -> None:
        late.set()
        with suppress(OSError):
            twin.shutdown(socket.SHUT_RDWR)

    plain.settimeout(None)
    with plain.dup() as twin:  # TLS takes the original over
        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _exchange(
    place: Url, plain: socket.socket, headers: Mapping[str, str], body: bytes, wants_answer: bool
) -> Reply:
    with closing(HTTPConnection(place.host, place.port)) as connection:
        connection.auto_open = False
        connection.sock = (
            ssl.create_default_context().wrap_socket(plain, server_hostname=place.host)
            if place.secure
            else plain
        )
        connection.request("POST", place.target, body, {"Host": place.authority, **headers})
        with connection.getresponse() as response:
            answer = response.read(_LARGEST_ANSWER + 1) if wants_answer else b""
    if len(answer) > _LARGEST_ANSWER:
        return Reply(response.status, failure=f"Its answer is over {byte_size(_LARGEST_ANSWER)}.")
    return Reply(response.status, answer)
