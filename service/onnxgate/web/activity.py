"""Jobs, what awaits approval, and the audit trail."""

from flask import Response, url_for

from onnxgate.api.context import current_actor, current_registry
from onnxgate.domain.requests import EventSearch, JobSearch
from onnxgate.registry import awaited, events, jobs
from onnxgate.web.shell import from_query, go_to, page_blueprint, paging, render
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("activity")


@blueprint.get("/jobs")
@for_readers
def job_list() -> Response:
    search = from_query(JobSearch)
    found = jobs.list_jobs(current_registry(), current_actor(), search)
    return render("jobs.html", jobs=found, search=search)


@blueprint.get("/jobs/<key>")
@for_readers
def job(key: str) -> Response:
    return render("job.html", job=jobs.get_job(current_registry(), current_actor(), key))


@blueprint.post("/jobs/<key>/cancel")
@for_readers
def cancel(key: str) -> Response:
    jobs.cancel_job(current_registry(), current_actor(), key)
    return go_to(url_for(".job", key=key))


@blueprint.get("/approvals")
@for_readers
def approvals() -> Response:
    found = awaited.list_awaited(
        current_registry(), current_actor(), paging("cursor"), paging("others")
    )
    return render("approvals.html", awaited=found)


@blueprint.get("/audit")
@for_readers
def audit() -> Response:
    search = from_query(EventSearch)
    found = events.list_events(current_registry(), current_actor(), search)
    return render("audit.html", events=found, search=search)
