"""Deleting versions."""

from onnxgate.client.publishing import PublishingCalls


class MaintenanceCalls(PublishingCalls):
    pass
