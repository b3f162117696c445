"""List jobs, read one, and wait for it to end."""

from functools import cache
from threading import Semaphore
from typing import Annotated

from apiflask import APIBlueprint
from pydantic import Field

from onnxgate.api.common.api_version import for_caller
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.base import Document
from onnxgate.domain.jobs import JobSearch, JobView
from onnxgate.domain.paging import Page
from onnxgate.registry.jobs import queries

blueprint = APIBlueprint("queries", __name__, tag="Jobs")

_MAX_WAIT_SECONDS = 60


class WaitOptions(Document):
    wait: Annotated[float, Field(ge=0)] = 0
    """Seconds to wait for the job to end, up to 60. A busy server may answer sooner."""


@blueprint.get("/jobs")
@blueprint.input(JobSearch, location="query", arg_name="search")
@blueprint.output(Page[JobView])
@allow("reader")
def list_jobs(search: JobSearch) -> Page[JobView]:
    """List jobs, newest first."""
    return for_caller(queries.list_jobs(current_registry(), current_actor(), search))


@blueprint.get("/jobs/<job>")
@blueprint.input(WaitOptions, location="query", arg_name="options")
@blueprint.output(JobView)
@allow("reader")
def get_job(job: str, options: WaitOptions) -> JobView:
    """Read a job, or wait for it to end."""
    registry = current_registry()
    slots = _wait_slots(registry.settings.api_threads)
    if not slots.acquire(blocking=False):
        return for_caller(queries.get_job(registry, current_actor(), job))
    try:
        wait = min(options.wait, _MAX_WAIT_SECONDS)
        return for_caller(queries.get_job(registry, current_actor(), job, wait))
    finally:
        slots.release()


@cache
def _wait_slots(threads: int) -> Semaphore:
    """A request that waits holds a thread. Half of the threads stay free for other requests."""
    return Semaphore(threads // 2)
