"""The use cases. Each takes the registry and an actor, and is one transaction."""

from onnxgate.registry.context import Registry

__all__ = ["Registry"]
