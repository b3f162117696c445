"""A model registry for ONNX with a gate that cannot be skipped."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.errors import Problem

__all__ = ["Client", "Problem"]
__version__ = "0.2.0"

_HOMES = {"Client": "onnxgate.client", "Problem": "onnxgate.domain.errors"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `onnxgate --help` and the sandbox don't pay for an HTTP client.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
