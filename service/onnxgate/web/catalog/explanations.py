"""Start an explanation of a version's difference, and show it."""

from flask import Response, url_for

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.errors import NotFound
from onnxgate.domain.explanation import ExplainRequest, Explanation
from onnxgate.domain.probes import PROBES_CHECK, ProbeDetails
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView
from onnxgate.registry.jobs import queries, submissions
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.deleted import is_deleted
from onnxgate.web.common.forms import form_field, form_key, validate_form
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.pictures.errors import error_chart
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import VERSION

blueprint = page_blueprint("explanation")


@blueprint.post(f"{VERSION}/explain")
@authenticated
def explain(name: str, number: int) -> Response:
    fields = {key: form_field(key) or None for key in ("against", "graph")}
    form = validate_form(ExplainRequest, **fields)
    args = (current_registry(), current_actor(), name, str(number))
    job = submissions.explain(*args, form, form_key())
    return redirect(url_for(".explanation", key=job.id))


@blueprint.get("/explanations/<key>")
@authenticated
def explanation(key: str) -> Response:
    job = queries.get_job(current_registry(), current_actor(), key)
    if job.kind != "explain":
        raise NotFound("explanation_not_found", f"Job `{key}` is not an explanation.")
    result = job.result.get("explanation")
    found = Explanation.model_validate(result) if result else None
    chart = error_chart(found) if found else None
    return render("catalog/explanation.html", job=job, explanation=found, chart=chart)


def versions_to_explain_against(
    version: VersionView, report: ReportView | None, aliases: dict[str, int]
) -> dict[int, str]:
    """By number, what each is to the version. A control against which a probe failed is first."""
    checks = (check for check in (report.checks if report else ()) if check.name == PROBES_CHECK)
    probes = [ProbeDetails.model_validate(check.details) for check in checks]
    candidates: list[tuple[int | None, str]] = [
        *((each.control, "its control") for found in probes for each in found.failures),
        *((each.control, "its control") for found in probes for each in found.coverage),
        (version.parent, "its parent"),
        *((number, f"at {alias}") for alias, number in sorted(aliases.items())),
    ]
    choices: dict[int, str] = {}
    for number, role in candidates:
        if number and number != version.version and not is_deleted(version.model, number):
            choices.setdefault(number, role)
    return choices
