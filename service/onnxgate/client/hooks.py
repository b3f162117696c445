"""Webhooks and check services."""

from onnxgate.client.publishing import PublishingCalls


class HookCalls(PublishingCalls):
    pass
