"""The list of jobs, one job, and the forms that start or cancel a job."""

from flask import Response, request, url_for

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.errors import Invalid
from onnxgate.domain.jobs import EditRequest, JobSearch, JobView, RecheckRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog import versions
from onnxgate.registry.jobs import lifecycle, queries, submissions
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.forms import form_field, handle_form, validate_form
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import parse_query
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import VERSION

blueprint = page_blueprint("job")


@blueprint.get("/jobs")
@authenticated
def job_list() -> Response:
    search = parse_query(JobSearch)
    found = queries.list_jobs(current_registry(), current_actor(), search)
    return render("jobs/jobs.html", jobs=found, search=search)


@blueprint.get("/jobs/<key>")
@authenticated
def job(key: str) -> Response:
    return render("jobs/job.html", job=queries.get_job(current_registry(), current_actor(), key))


@blueprint.post("/jobs/<key>/cancel")
@authenticated
def cancel(key: str) -> Response:
    lifecycle.cancel_job(current_registry(), current_actor(), key)
    return redirect(url_for(".job", key=key))


@blueprint.route(f"{VERSION}/rename", methods=["GET", "POST"])
@authenticated
def rename(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)
    version = versions.get_version(*args, number)

    def submit() -> Response:
        form = validate_form(EditRequest, steps=[{"op": "rename", "names": _new_names(version)}])
        return _redirect_to_job(submissions.edit(*args, str(number), form))

    return handle_form("jobs/rename.html", submit, lambda: {"version": version})


@blueprint.post(f"{VERSION}/check")
@authenticated
def check(name: str, number: int) -> Response:
    form = validate_form(
        RecheckRequest,
        publish=form_field("publish") or None,
        allow_breaking="allow_breaking" in request.form,
    )
    return _redirect_to_job(
        submissions.check(current_registry(), current_actor(), name, str(number), form)
    )


def _new_names(version: VersionView) -> dict[str, str]:
    """Fields are named by position, since a browser would alter line breaks in a tensor's name."""
    ports = enumerate([*version.inputs, *version.outputs])
    renames = [(port.name, new) for index, port in ports if (new := form_field(f"name:{index}"))]
    names = dict(renames)
    for old, new in renames:
        if names[old] != new:
            raise Invalid("two_names", f"`{old}` is one value, so give it one new name.")
    if not names:
        raise Invalid("nothing_to_rename", "Give a new name to at least one input or output.")
    return names


def _redirect_to_job(job: JobView) -> Response:
    return redirect(url_for("job_pages.job", key=job.id))
