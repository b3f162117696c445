"""The methods of `Client` for deleting."""

from onnxgate.client.connection import model_path, version_path
from onnxgate.client.methods.connection import ConnectionMethods
from onnxgate.domain.deletion import Cleanup


class MaintenanceMethods(ConnectionMethods):
    def delete_version(self, model: str, version: int) -> None:
        """Delete a version permanently. `onnxgate gc` then frees its space.

        Raises `Problem` with every cause in its `reasons` if the version must be kept, such as
        that an alias serves it.
        """
        self._connection.send("DELETE", version_path(model, version))

    def delete_unpublished(self, model: str, older_than: str, *, dry_run: bool = False) -> Cleanup:
        """Delete a model's versions that are older than an age such as `"90d"`.

        It keeps what is served, what rollbacks can reach, what awaits approval, what a job is using
        and the probes' controls. The result has the numbers `deleted`, and the versions `kept`.
        """
        body = {"older_than": older_than, "dry_run": dry_run}
        path = model_path(model, "delete-unpublished")
        return self._connection.call(Cleanup, "POST", path, json=body)

    def delete_model(self, model: str) -> None:
        """Delete a model permanently, with its versions and goldens.

        Raises `Problem` while an alias serves anything, or a job has not ended. The name keeps its
        withdrawals, rejections and version counter.
        """
        self._connection.send("DELETE", model_path(model))
