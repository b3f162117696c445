"""Deleting versions."""

from onnxgate.client.connection import version_path
from onnxgate.client.publishing import PublishingCalls


class MaintenanceCalls(PublishingCalls):
    def delete_version(self, model: str, version: int) -> None:
        """Delete a version for good, or raise a problem with every reason why it must stay."""
        self._send("DELETE", version_path(model, version))
