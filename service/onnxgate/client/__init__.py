"""The Python client. It loads none of the server."""

from onnxgate.client.access import AccessCalls
from onnxgate.client.exports import ExportCalls
from onnxgate.client.hooks import HookCalls
from onnxgate.client.inspection import InspectionCalls
from onnxgate.client.maintenance import MaintenanceCalls
from onnxgate.client.publishing import PublishingCalls
from onnxgate.client.serving import ServingCalls

__all__ = ["Client"]


class Client(
    ServingCalls,
    InspectionCalls,
    ExportCalls,
    MaintenanceCalls,
    HookCalls,
    AccessCalls,
    PublishingCalls,
):
    """A connection to a registry. `url` and `token` default to ONNXGATE_URL and ONNXGATE_TOKEN.

    A refusal raises `onnxgate.Problem`. Calls that start a job wait for it, and return it
    whatever its verdict.
    """
