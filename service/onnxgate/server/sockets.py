"""The API's socket. Binding reserves its port, and only listening accepts connections."""

import logging
import socket

from onnxgate.domain.errors import Unavailable

_BACKLOG = 2048

log = logging.getLogger(__name__)


def bind(host: str, port: int) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host.strip("[]"), port))
    except OSError as error:
        bound.close()
        raise Unavailable("cannot_listen", f"Cannot listen on {host}:{port}: {error}") from None
    return bound


def listen(bound: socket.socket) -> socket.socket:
    bound.listen(_BACKLOG)
    log.info("Serving on %s", url_of(bound))
    return bound


def url_of(bound: socket.socket) -> str:
    host, port, *_ = bound.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
