"""The API's socket."""

import logging
import socket

from onnxgate.domain.errors import Unavailable

_BACKLOG = 2048

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host.strip("[]"), port))
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        raise Unavailable("cannot_listen", f"Cannot listen on {host}:{port}: {error}") from None
    log.info("Serving on %s", url_of(listener))
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
