"""The list of jobs, one job, and the forms that start or cancel a job."""

from typing import Any

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.errors import Conflict, Invalid
from onnxgate.domain.interface import used_signature
from onnxgate.domain.jobs import EditRequest, JobSearch, RecheckRequest
from onnxgate.domain.parts import choose_graph, graph_names
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps.naming import refuse_merges
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import models, versions
from onnxgate.registry.jobs import details, lifecycle, queries, submissions
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.forms import form_field, form_key, handle_form, validate_form
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import parse_query
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import VERSION, job_url

blueprint = page_blueprint("job")


@blueprint.get("/jobs")
@authenticated
def job_list() -> Response:
    args, search = (current_registry(), current_actor()), parse_query(JobSearch)
    found = queries.list_jobs(*args, search, with_failed_verdicts=True)
    return render(
        "jobs/jobs.html",
        jobs=found,
        search=search,
        cancellers=details.cancellers(current_registry(), found.items),
        model_names=models.model_names(*args),
        pools=details.pool_loads(*args),
    )


@blueprint.get("/jobs/<key>")
@authenticated
def job(key: str) -> Response:
    args = (current_registry(), current_actor(), key)
    found = queries.get_job(*args)
    return render(
        "jobs/job.html",
        job=found,
        details=details.job_details(*args),
        canceller=details.cancellers(current_registry(), [found]).get(key),
    )


@blueprint.post("/jobs/<key>/cancel")
@authenticated
def cancel(key: str) -> Response:
    """It needs no key: cancelling again changes nothing, and is no error."""
    try:
        lifecycle.cancel_job(current_registry(), current_actor(), key)
    except Conflict as too_late:
        return redirect(job_url(key), f"Nothing was cancelled. {too_late.detail}")
    return redirect(job_url(key))


@blueprint.route(f"{VERSION}/rename", methods=["GET", "POST"])
@authenticated
def rename(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)
    version = versions.get_version(*args, number)
    graph, signature = _graph_to_rename(version)

    def submit() -> Response:
        if version.blocked == "withdrawn":
            raise Invalid("withdrawn", f"Version {number} is withdrawn, and so is any edit of it.")
        steps = [{"op": "rename", "names": _new_names(signature)}]
        form = validate_form(EditRequest, steps=steps, graph=graph)
        return redirect(job_url(submissions.edit(*args, str(number), form, form_key()).id))

    context = {"version": version, "graph": graph, "signature": signature}
    return handle_form("jobs/rename.html", submit, lambda: context)


@blueprint.route(f"{VERSION}/check", methods=["GET", "POST"])
@authenticated
def check(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(
            RecheckRequest,
            publish=form_field("publish") or None,
            allow_breaking="allow_breaking" in request.form,
            expected_approvals=form_field("approvals") or None,
        )
        return redirect(job_url(submissions.check(*args, str(number), form, form_key()).id))

    def context() -> dict[str, Any]:
        return {
            "version": versions.get_version(*args, number),
            "version_overview": overview.version_overview(*args, number),
        }

    return handle_form("jobs/check.html", submit, context)


def _graph_to_rename(version: VersionView) -> tuple[str | None, Signature]:
    if not version.graphs:
        return None, used_signature(version, version.summary)
    names = graph_names(version.graphs)
    chosen = choose_graph(names, request.args.get("graph") or names[0])
    graph = version.graphs[names.index(chosen)]
    return chosen, used_signature(graph, graph.summary)


def _new_names(signature: Signature) -> dict[str, str]:
    """Fields are named by position, since a browser would alter line breaks in a tensor's name."""
    olds = [port.name for port in signature.inputs + signature.outputs]
    renames = [(old, new) for at, old in enumerate(olds) if (new := form_field(f"name:{at}"))]
    names = dict(renames)
    for old, new in renames:
        if names[old] != new:
            raise Invalid("two_names", f"`{old}` is one value, so give it one new name.")
    if all(old == new for old, new in renames):
        raise Invalid("nothing_to_rename", "Give a new name to at least one input or output.")
    refuse_merges(names, olds + [port.name for port in signature.optional_inputs])
    return names
