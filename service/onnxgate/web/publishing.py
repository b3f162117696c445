"""An alias's history, and the forms that decide what it serves."""

from typing import Any

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.base import alias_name
from onnxgate.domain.errors import Invalid
from onnxgate.domain.jobs import RecheckRequest
from onnxgate.domain.publishing import (
    AliasMoveView,
    PublishRequest,
    RollbackRequest,
    UnpublishRequest,
    WithdrawRequest,
)
from onnxgate.registry.catalog import models, versions
from onnxgate.registry.jobs import submissions
from onnxgate.registry.publishing import (
    aliases,
    publication_plans,
    publications,
    rollbacks,
    withdrawals,
)
from onnxgate.web.catalog.inspection import diff_if_readable
from onnxgate.web.common.auth import authenticated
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
from onnxgate.web.common.urls import VERSION, job_url, model_url

blueprint = page_blueprint("publishing")

_ALIAS = "/models/<name>/aliases/<alias>"


@blueprint.get(_ALIAS)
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

    def submit() -> Response:
        alias = _chosen_alias()
        guards = {
            "expected_version": form_field(f"serving:{alias}") or 0,
            "allow_breaking": "allow_breaking" in request.form,
        }
        if "check_first" in request.form:
            approvals = form_field("approvals") or None
            check = validate_form(
                RecheckRequest, publish=alias, expected_approvals=approvals, **guards
            )
            return redirect(job_url(submissions.check(*args, str(number), check, form_key()).id))
        form = validate_form(PublishRequest, version=number, **guards)
        publications.publish(*args, alias, form, form_key())
        return redirect(model_url(name), f"`{alias}` now serves version {number}.")

    def context() -> dict[str, Any]:
        return {
            "version": versions.get_version(*args, number),
            "plan": publication_plans.publication_plan(*args, number),
        }

    return handle_form("publishing/publish.html", submit, context)


@blueprint.route(f"{_ALIAS}/rollback", methods=["GET", "POST"])
@authenticated
def rollback(name: str, alias: str) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(
            RollbackRequest,
            expected_version=form_field("expected_version"),
            expected_target=form_field("expected_target") or None,
        )
        number = rollbacks.rollback(*args, alias, form, form_key()).version
        return redirect(model_url(name), f"Rolled back: `{alias}` serves version {number}.")

    def context() -> dict[str, Any]:
        plan = rollbacks.rollback_plan(*args, alias)
        return {
            "plan": plan,
            "version": versions.get_version(*args, plan.serves),
            "target": plan.target and versions.get_version(*args, plan.target.version),
            "diff": plan.target and diff_if_readable(name, plan.serves, plan.target.version),
        }

    return handle_form("publishing/rollback.html", submit, context)


@blueprint.route(f"{_ALIAS}/unpublish", methods=["GET", "POST"])
@authenticated
def unpublish(name: str, alias: str) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(UnpublishRequest, expected_version=form_field("expected_version"))
        move = publications.unpublish(*args, alias, form, form_key())
        return redirect(model_url(name), _move_in_words(move))

    def context() -> dict[str, Any]:
        plan = rollbacks.rollback_plan(*args, alias)
        return {"plan": plan, "version": versions.get_version(*args, plan.serves)}

    return handle_form("publishing/unpublish.html", submit, context)


@blueprint.route(f"{VERSION}/withdraw", methods=["GET", "POST"])
@authenticated
def withdraw(name: str, number: int) -> Response:
    args = (current_registry(), current_actor(), name)

    def submit() -> Response:
        form = validate_form(
            WithdrawRequest,
            reason=form_field("reason"),
            rollback="rollback" in request.form,
            unpublish="unpublish" in request.form or form_field("rollback") == "or_unpublish",
            expected_targets=pinned_fields("target"),
        )
        done = withdrawals.withdraw(*args, str(number), form, form_key())
        outcome = (
            "is withdrawn."
            if done.withdrawal_reason == form.reason
            else "was already withdrawn. Your reason was added to the audit trail."
        )
        sentences = [f"Version {number} {outcome}", *map(_move_in_words, done.moves)]
        return redirect(model_url(name), " ".join(sentences))

    def context() -> dict[str, Any]:
        return {
            "version": versions.get_version(*args, number),
            "plan": withdrawals.withdrawal_plan(*args, number),
        }

    return handle_form("publishing/withdraw.html", submit, context)


def _chosen_alias() -> str:
    chosen, typed = form_field("alias"), form_field("new_alias")
    if chosen and typed and chosen != typed:
        raise Invalid("two_aliases", f"You chose `{chosen}`, and also typed a new alias. Keep one.")
    if not (chosen or typed):
        raise Invalid("no_alias", "Choose an alias.")
    return alias_name(chosen or typed)


def _move_in_words(move: AliasMoveView) -> str:
    serves = "nothing" if move.unpublished else f"version {move.version}"
    return f"`{move.alias}` now serves {serves}."
