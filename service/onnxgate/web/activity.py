"""Jobs, what awaits approval, and the audit trail."""

from flask import Response, url_for

from onnxgate.api.context import current_actor, current_registry
from onnxgate.domain.events import EventSearch
from onnxgate.domain.jobs import JobSearch
from onnxgate.registry import events
from onnxgate.registry.jobs import lifecycle, queries
from onnxgate.registry.publishing import pending_approvals
from onnxgate.web.shell import from_query, go_to, page_blueprint, paging, render
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("activity")


@blueprint.get("/jobs")
@for_readers
def job_list() -> Response:
    search = from_query(JobSearch)
    found = queries.list_jobs(current_registry(), current_actor(), search)
    return render("jobs.html", jobs=found, search=search)


@blueprint.get("/jobs/<key>")
@for_readers
def job(key: str) -> Response:
    return render("job.html", job=queries.get_job(current_registry(), current_actor(), key))


@blueprint.post("/jobs/<key>/cancel")
@for_readers
def cancel(key: str) -> Response:
    lifecycle.cancel_job(current_registry(), current_actor(), key)
    return go_to(url_for(".job", key=key))


@blueprint.get("/approvals")
@for_readers
def approvals() -> Response:
    found = pending_approvals.list_pending(
        current_registry(), current_actor(), paging("cursor"), paging("others")
    )
    return render("approvals.html", awaited=found)


@blueprint.get("/audit")
@for_readers
def audit() -> Response:
    search = from_query(EventSearch)
    found = events.list_events(current_registry(), current_actor(), search)
    return render("audit.html", events=found, search=search)
