"""An alias's history, pending approvals, and the forms that decide what is served."""

from typing import Any

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.approvals import ApprovalRequest
from onnxgate.domain.publishing import (
    APPROVAL_REQUIRED,
    FIXED_BY_CHECKING,
    PublishRequest,
    RollbackRequest,
    WithdrawRequest,
)
from onnxgate.registry import overview
from onnxgate.registry.catalog import models, versions
from onnxgate.registry.publishing import (
    aliases,
    approvals,
    pending_approvals,
    publications,
    rollbacks,
    withdrawals,
)
from onnxgate.web.catalog.inspection import diff_if_readable
from onnxgate.web.catalog.versions import newest_report
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.forms import form_field, handle_form, validate_form
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import page_request
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import VERSION, model_url, version_url

blueprint = page_blueprint("publishing")

_DECISION_TEXTS = {"approve": "approved", "reject": "rejected", "lift": "lifted the rejection of"}


@blueprint.get("/models/<name>/aliases/<alias>")
@authenticated
def alias_history(name: str, alias: str) -> Response:
    args = (current_registry(), current_actor(), name)
    moves = aliases.alias_history(*args, alias, page_request("cursor"))
    served = models.get_model(*args).aliases.get(alias)
    return render(
        "publishing/alias.html",
        name=name,
        alias=alias,
        moves=moves,
        version=served and versions.get_version(*args, served),
    )


@blueprint.route(f"{VERSION}/publish", methods=["GET", "POST"])
@authenticated
def publish(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)
    alias = form_field("alias") or form_field("new_alias")

    def submit() -> Response:
        form = validate_form(
            PublishRequest,
            version=number,
            expected_version=form_field(f"serving:{alias}") or 0,
            allow_breaking="allow_breaking" in request.form,
        )
        publications.publish(*args, alias, form)
        return redirect(model_url(name), f"`{alias}` now serves version {number}.")

    def context() -> dict[str, Any]:
        return {
            "version": versions.get_version(*args, number),
            "aliases": models.get_model(*args).aliases,
            "alias": alias,
            "codes_a_job_can_fix": {APPROVAL_REQUIRED, *FIXED_BY_CHECKING},
        }

    return handle_form("publishing/publish.html", submit, context)


@blueprint.route("/models/<name>/aliases/<alias>/rollback", methods=["GET", "POST"])
@authenticated
def rollback(name: str, alias: str) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(RollbackRequest, expected_version=form_field("expected_version"))
        version = rollbacks.rollback(*args, alias, form)
        return redirect(
            model_url(name), f"Rolled back: `{alias}` serves version {version.version}."
        )

    def context() -> dict[str, Any]:
        current, target = rollbacks.rollback_plan(*args, alias)
        return {
            "alias": alias,
            "version": versions.get_version(*args, current),
            "target": target and versions.get_version(*args, target),
            "diff": target and diff_if_readable(name, current, target),
        }

    return handle_form("publishing/rollback.html", submit, context)


@blueprint.get("/approvals")
@authenticated
def approval_list() -> Response:
    found = pending_approvals.list_pending(
        current_registry(), current_actor(), page_request("cursor"), page_request("others")
    )
    return render("publishing/approvals.html", pending=found)


@blueprint.route(f"{VERSION}/review", methods=["GET", "POST"])
@authenticated
def review(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(
            ApprovalRequest,
            decision=form_field("decision"),
            comment=form_field("comment"),
            report=form_field("report") or None,
        )
        approvals.decide(*args, str(number), form)
        return redirect(
            version_url(name, number), f"You {_DECISION_TEXTS[form.decision]} version {number}."
        )

    def context() -> dict[str, Any]:
        version = versions.get_version(*args, number)
        version_overview = overview.version_overview(*args, number)
        served = models.get_model(*args).aliases
        replaced = [served[alias] for alias in version_overview.pending_aliases if alias in served]
        baseline = next(iter(replaced), version.parent)
        return {
            "version": version,
            "report": newest_report(version),
            "version_overview": version_overview,
            "baseline": baseline,
            "diff": baseline and diff_if_readable(name, baseline, number),
        }

    return handle_form("publishing/review.html", submit, context)


@blueprint.route(f"{VERSION}/withdraw", methods=["GET", "POST"])
@authenticated
def withdraw(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(
            WithdrawRequest,
            reason=form_field("reason"),
            rollback="rollback" in request.form,
            unpublish="unpublish" in request.form,
        )
        withdrawals.withdraw(*args, str(number), form)
        return redirect(model_url(name), f"Version {number} is withdrawn.")

    return handle_form(
        "publishing/withdraw.html",
        submit,
        lambda: {"version": versions.get_version(*args, number)},
    )
