"""Cancel a job."""

from apiflask import APIBlueprint

from onnxgate.api.common.api_version import for_caller
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.jobs import JobView
from onnxgate.registry.jobs import lifecycle

blueprint = APIBlueprint("lifecycle", __name__, tag="Jobs")


@blueprint.post("/jobs/<job>/cancel")
@blueprint.output(JobView)
@allow("writer")
def cancel_job(job: str) -> JobView:
    """Stop a job. What it has recorded stays, and it publishes nothing."""
    return for_caller(lifecycle.cancel_job(current_registry(), current_actor(), job))
