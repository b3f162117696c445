"""Send what is due from the outbox: webhooks, and requests to check services."""

from onnxgate.registry import Registry


def dispatch(registry: Registry) -> None:
    pass
