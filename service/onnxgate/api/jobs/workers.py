"""List the workers."""

from apiflask import APIBlueprint

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.paging import Page
from onnxgate.domain.pools import WorkerView
from onnxgate.registry.jobs import workers

blueprint = APIBlueprint("workers", __name__, tag="Jobs")


@blueprint.get("/workers")
@blueprint.output(Page[WorkerView])
@allow("reader")
def list_workers() -> Page[WorkerView]:
    """List the running workers, with their pool, onnxruntime version and providers."""
    return Page(items=workers.list_workers(current_registry(), current_actor()), next_cursor=None)
