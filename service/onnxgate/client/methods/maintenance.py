"""The methods of `Client` for deleting."""

from onnxgate.client.connection import version_path
from onnxgate.client.methods.connection import ConnectionMethods


class MaintenanceMethods(ConnectionMethods):
    def delete_version(self, model: str, version: int) -> None:
        """Delete a version permanently. `onnxgate gc` then frees its space.

        Raises `Problem` with every cause in its `reasons` if the version must be kept, such as
        that an alias serves it.
        """
        self._connection.send("DELETE", version_path(model, version))
