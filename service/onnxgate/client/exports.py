"""Exports to other formats."""

from onnxgate.client.publishing import PublishingCalls


class ExportCalls(PublishingCalls):
    pass
