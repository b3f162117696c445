"""Deleting versions."""

from http import HTTPStatus

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.domain.errors import Invalid
from onnxgate.registry.maintenance import deletion
from onnxgate.registry.paging import whole_number

blueprint = APIBlueprint("maintenance", __name__)


@blueprint.delete("/models/<model>/versions/<ref>")
@blueprint.output({}, status_code=204)
@blueprint.doc(tags=["Versions"])
@allow("admin")
def delete_version(model: str, ref: str) -> Response:
    """Delete a version that no alias serves or would next roll back to.

    It is named by its number, so that a repeated request cannot delete another.
    """
    if (number := whole_number(ref)) is None:
        raise Invalid("number_required", f"Name the version by its number, and not as `{ref}`.")
    deletion.delete_version(current_registry(), current_actor(), model, number)
    return Response(status=HTTPStatus.NO_CONTENT)
