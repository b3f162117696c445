"""Take published versions into service."""

from onnxgate.client.publishing import PublishingCalls


class ServingCalls(PublishingCalls):
    pass
