"""A version's structure, and differences."""

from onnxgate.client.publishing import PublishingCalls


class InspectionCalls(PublishingCalls):
    pass
