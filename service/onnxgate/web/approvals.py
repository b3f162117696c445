"""The requests that await approval, and the page on which an approver decides."""

from typing import Any

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.approvals import ApprovalRequest
from onnxgate.domain.baselines import default_alias
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import models, versions
from onnxgate.registry.publishing import approvals, pending_approvals, reviews
from onnxgate.web.catalog.inspection import diff_if_readable
from onnxgate.web.catalog.versions import newest_report
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.deleted import is_deleted
from onnxgate.web.common.forms import (
    form_field,
    form_key,
    handle_form,
    pinned_fields,
    validate_form,
)
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import page_request
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import VERSION, version_url

blueprint = page_blueprint("approval")

_DECISION_TEXTS = {"approve": "approved", "reject": "rejected", "lift": "lifted the rejection of"}
_CLOSED_SHOWN = 10


@blueprint.get("/approvals")
@authenticated
def approval_list() -> Response:
    pages = page_request("cursor"), page_request("others"), page_request("closed", _CLOSED_SHOWN)
    found = pending_approvals.list_pending(current_registry(), current_actor(), *pages)
    return render("publishing/approvals.html", pending=found)


@blueprint.route(f"{VERSION}/review", methods=["GET", "POST"])
@authenticated
def review(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        # A button's value is a decision, or `lift:N` for the rejection of version N.
        decision, _, lifted = form_field("decision").partition(":")
        subject = lifted if decision == "lift" and lifted else str(number)
        form = validate_form(
            ApprovalRequest,
            decision=decision,
            comment=form_field("comment"),
            report=form_field("report") if decision == "approve" else None,
            expected_publications=pinned_fields(f"publishes:{decision}:{subject}"),
            expected_rejecters=request.form.getlist(f"rejecter:{lifted}") if lifted else None,
        )
        made = approvals.decide(*args, subject, form, form_key())
        served = models.get_model(*args).aliases
        sentences = [f"You {_DECISION_TEXTS[form.decision]} version {made.version}."] + [
            f"`{alias}` now serves version {served[alias]}."
            for alias in form.expected_publications or ()
            if alias in served
        ]
        return redirect(version_url(name, number), " ".join(sentences))

    def context() -> dict[str, Any]:
        version, plan = versions.get_version(*args, number), reviews.review_plan(*args, number)
        baseline = _baseline(version, plan)
        return {
            "version": version,
            "plan": plan,
            "report": newest_report(version),
            "version_overview": overview.version_overview(*args, number),
            "decisions": approvals.list_approvals(*args, number, page_request("decisions")),
            "baseline": baseline and versions.get_version(*args, baseline),
            "diff": baseline and diff_if_readable(name, baseline, number),
        }

    return handle_form("publishing/review.html", submit, context, role="reader")


def _baseline(version: VersionView, plan: reviews.ReviewPlan) -> int | None:
    """What it would replace, what rules compare with, its parent, or else any served version."""
    parent = None if is_deleted(version.model, version.parent) else version.parent
    served = models.get_model(current_registry(), current_actor(), version.model).aliases
    aliases = [*(each.alias for each in plan.requests), default_alias(served, None)]
    others = (served[alias] for alias in aliases if alias in served)
    candidates = (*others, parent, *reversed(served.values()))
    return next((number for number in candidates if number not in (None, version.version)), None)
