"""Send what is due from the outbox: webhooks, and requests to check services.

Each destination gets threads of its own, so a slow one delays only itself.
"""

import logging
import threading
import time

from onnxgate import __version__
from onnxgate.domain.webhooks import DestinationKind, signed_headers
from onnxgate.registry import Registry
from onnxgate.registry.webhooks import check_services, outbox
from onnxgate.registry.webhooks.outbox import REQUEST_SECONDS, OutboundRequest, Reply
from onnxgate_workers.webhooks.transport import post

_MAX_SENDERS: dict[DestinationKind, int] = {"webhook": 1, "check service": 4}
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"onnxgate/{__version__}"}

log = logging.getLogger("onnxgate_workers.dispatch")  # operators filter logs by this name


def dispatch(registry: Registry) -> None:
    for destination, kind in outbox.due_destinations(registry):
        name = f"sender-{id(registry)}-{destination}"
        if sum(thread.name == name for thread in threading.enumerate()) < _MAX_SENDERS[kind]:
            arguments = [registry, destination]
            threading.Thread(target=deliver_due, args=arguments, name=name, daemon=True).start()
    check_services.expire(registry)


def deliver_due(registry: Registry, destination: int) -> None:
    try:
        while request := outbox.claim(registry, destination):
            outbox.record(registry, request, _send(registry, request))
    except Exception as error:  # the claim runs out, and the delivery falls due again
        log.warning("A delivery was interrupted, and will be tried again: %s", error)


def _send(registry: Registry, request: OutboundRequest) -> Reply:
    signature = signed_headers(request.secret, request.message_id, int(time.time()), request.body)
    return post(
        request.url,
        _HEADERS | signature,
        request.body,
        allowed=registry.settings.allowed_destinations,
        seconds=REQUEST_SECONDS,
        wants_answer=request.wants_answer,
    )
