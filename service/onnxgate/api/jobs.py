"""Jobs and the audit trail."""

from functools import cache
from threading import Semaphore
from typing import Annotated

from apiflask import APIBlueprint
from flask import request, url_for
from pydantic import Field

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.domain.base import Document
from onnxgate.domain.errors import Invalid
from onnxgate.domain.events import EventSearch, EventView
from onnxgate.domain.jobs import JobSearch, JobView
from onnxgate.domain.paging import Page
from onnxgate.registry import events
from onnxgate.registry.jobs import lifecycle, queries
from onnxgate.registry.jobs.submissions import IdempotencyKey

blueprint = APIBlueprint("jobs", __name__)

LONGEST_WAIT = 60
_LONGEST_KEY = 255


class WaitOptions(Document):
    wait: Annotated[float, Field(ge=0)] = 0
    """Seconds to wait for the job's end, up to 60. A busy server may answer sooner."""


def idempotency_key() -> str | None:
    key = request.headers.get("Idempotency-Key")
    if key and len(key) > _LONGEST_KEY:
        raise Invalid(
            "invalid_request", f"An Idempotency-Key has at most {_LONGEST_KEY} characters."
        )
    return key


def retry_of(order: Document) -> IdempotencyKey | None:
    return IdempotencyKey.of(idempotency_key(), request.path, order)


def accepted(job: JobView) -> tuple[JobView, dict[str, str]]:
    return job, {"Location": url_for("jobs.get_job", job=job.id)}


@blueprint.get("/jobs")
@blueprint.input(JobSearch, location="query", arg_name="search")
@blueprint.output(Page[JobView])
@allow("reader")
def list_jobs(search: JobSearch) -> Page[JobView]:
    """List jobs, newest first."""
    return queries.list_jobs(current_registry(), current_actor(), search)


@blueprint.get("/jobs/<job>")
@blueprint.input(WaitOptions, location="query", arg_name="options")
@blueprint.output(JobView)
@allow("reader")
def get_job(job: str, options: WaitOptions) -> JobView:
    """Read a job, or wait for its end."""
    registry = current_registry()
    seats = _waiting_room(registry.settings.api_threads)
    if not seats.acquire(blocking=False):
        return queries.get_job(registry, current_actor(), job)
    try:
        return queries.get_job(registry, current_actor(), job, min(options.wait, LONGEST_WAIT))
    finally:
        seats.release()


@blueprint.post("/jobs/<job>/cancel")
@blueprint.output(JobView)
@allow("writer")
def cancel_job(job: str) -> JobView:
    """Stop a job. What it has recorded stays, and it publishes nothing."""
    return lifecycle.cancel_job(current_registry(), current_actor(), job)


@blueprint.get("/events")
@blueprint.input(EventSearch, location="query", arg_name="search")
@blueprint.output(Page[EventView])
@allow("reader")
def list_events(search: EventSearch) -> Page[EventView]:
    """Read the audit trail, newest first."""
    return events.list_events(current_registry(), current_actor(), search)


@cache
def _waiting_room(threads: int) -> Semaphore:
    """Each waiter holds a thread, and half of the threads stay free for other requests."""
    return Semaphore(threads // 2)
