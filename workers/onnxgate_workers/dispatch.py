"""Send what is due from the outbox: webhooks, and requests to check services.

Each destination gets threads of its own, so a slow one delays only itself.
"""

import logging
import threading
import time

from onnxgate import __version__
from onnxgate.domain.hooks import DestinationKind
from onnxgate.domain.signing import signed_headers
from onnxgate.registry import Registry, check_services, deliveries
from onnxgate.registry.deliveries import REQUEST_SECONDS, Parcel, Reply
from onnxgate_workers.posting import post

_MOST_COURIERS: dict[DestinationKind, int] = {"webhook": 1, "check service": 4}
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"onnxgate/{__version__}"}

log = logging.getLogger(__name__)


def dispatch(registry: Registry) -> None:
    for destination, kind in deliveries.due_destinations(registry):
        name = f"courier-{id(registry)}-{destination}"
        if sum(thread.name == name for thread in threading.enumerate()) < _MOST_COURIERS[kind]:
            arguments = [registry, destination]
            threading.Thread(target=deliver_due, args=arguments, name=name, daemon=True).start()
    check_services.expire(registry)


def deliver_due(registry: Registry, destination: int) -> None:
    try:
        while parcel := deliveries.claim(registry, destination):
            deliveries.record(registry, parcel, _send(registry, parcel))
    except Exception as error:  # the claim runs out, and the delivery falls due again
        log.warning("A delivery broke off, and will be tried again: %s", error)


def _send(registry: Registry, parcel: Parcel) -> Reply:
    signature = signed_headers(parcel.secret, parcel.message_id, int(time.time()), parcel.body)
    return post(
        parcel.url,
        _HEADERS | signature,
        parcel.body,
        allowed=registry.settings.allowed_destinations,
        seconds=REQUEST_SECONDS,
        wants_answer=parcel.wants_answer,
    )
