"""Forms that change something. One that is refused comes back filled in, with every reason."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from flask import Response, request, url_for

from onnxgate.api.context import current_actor, current_registry
from onnxgate.domain.approvals import ApprovalRequest
from onnxgate.domain.documents import validate
from onnxgate.domain.errors import Conflict, Forbidden, Invalid, Problem
from onnxgate.domain.jobs import EditRequest, JobView, Publishing
from onnxgate.domain.publishing import (
    APPROVAL_REQUIRED,
    FIXED_BY_CHECKING,
    PublishRequest,
    RollbackRequest,
    WithdrawRequest,
)
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import models, versions
from onnxgate.registry.jobs import submissions
from onnxgate.registry.publishing import approvals, publications, rollbacks, withdrawals
from onnxgate.web.shell import DocumentT, go_to, model_url, page_blueprint, render, version_url
from onnxgate.web.versions import difference, newest_report
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("action")

_VERSION = "/models/<name>/versions/<int:number>"
_FORM = ["GET", "POST"]
_DECIDED = {"approve": "approved", "reject": "rejected", "lift": "lifted the rejection of"}


@blueprint.route(f"{_VERSION}/publish", methods=_FORM)
@for_readers
def publish(name: str, number: int) -> Response:
    at = (current_registry(), current_actor(), name)
    alias = _field("alias") or _field("new_alias")

    def act() -> Response:
        order = _order(
            PublishRequest,
            version=number,
            expected_version=_field(f"serving:{alias}") or 0,
            allow_breaking="allow_breaking" in request.form,
        )
        publications.publish(*at, alias, order)
        return go_to(model_url(name), f"`{alias}` now serves version {number}.")

    def facts() -> dict[str, Any]:
        return {
            "version": versions.get_version(*at, number),
            "aliases": models.get_model(*at).aliases,
            "alias": alias,
            "cured_by_a_job": {APPROVAL_REQUIRED, *FIXED_BY_CHECKING},
        }

    return _form("publish.html", act, facts)


@blueprint.route("/models/<name>/aliases/<alias>/rollback", methods=_FORM)
@for_readers
def rollback(name: str, alias: str) -> Response:
    at = (current_registry(), current_actor(), name)

    def act() -> Response:
        order = _order(RollbackRequest, expected_version=_field("expected_version"))
        version = rollbacks.rollback(*at, alias, order)
        return go_to(model_url(name), f"Rolled back: `{alias}` serves version {version.version}.")

    def facts() -> dict[str, Any]:
        serving, target = rollbacks.rollback_plan(*at, alias)
        return {
            "alias": alias,
            "version": versions.get_version(*at, serving),
            "target": target and versions.get_version(*at, target),
            "diff": target and difference(name, serving, target),
        }

    return _form("rollback.html", act, facts)


@blueprint.route(f"{_VERSION}/review", methods=_FORM)
@for_readers
def review(name: str, number: int) -> Response:
    at = (current_registry(), current_actor(), name)

    def act() -> Response:
        order = _order(
            ApprovalRequest,
            decision=_field("decision"),
            comment=_field("comment"),
            report=_field("report") or None,
        )
        approvals.decide(*at, str(number), order)
        return go_to(version_url(name, number), f"You {_DECIDED[order.decision]} version {number}.")

    def facts() -> dict[str, Any]:
        version = versions.get_version(*at, number)
        around = overview.version_overview(*at, number)
        served = models.get_model(*at).aliases
        replaced = [served[alias] for alias in around.awaited_at if alias in served]
        baseline = next(iter(replaced), version.parent)
        return {
            "version": version,
            "report": newest_report(version),
            "around": around,
            "baseline": baseline,
            "diff": baseline and difference(name, baseline, number),
        }

    return _form("review.html", act, facts)


@blueprint.route(f"{_VERSION}/withdraw", methods=_FORM)
@for_readers
def withdraw(name: str, number: int) -> Response:
    at = (current_registry(), current_actor(), name)

    def act() -> Response:
        order = _order(
            WithdrawRequest, reason=_field("reason"), rollback="rollback" in request.form
        )
        withdrawals.withdraw(*at, str(number), order)
        return go_to(model_url(name), f"Version {number} is withdrawn.")

    return _form("withdraw.html", act, lambda: {"version": versions.get_version(*at, number)})


@blueprint.route(f"{_VERSION}/rename", methods=_FORM)
@for_readers
def rename(name: str, number: int) -> Response:
    at = (current_registry(), current_actor(), name)
    version = versions.get_version(*at, number)

    def act() -> Response:
        order = _order(EditRequest, steps=[{"op": "rename", "names": _new_names(version)}])
        return _follow(submissions.edit(*at, str(number), order))

    return _form("rename.html", act, lambda: {"version": version})


@blueprint.post(f"{_VERSION}/check")
@for_readers
def check(name: str, number: int) -> Response:
    order = _order(
        Publishing,
        publish=_field("publish") or None,
        allow_breaking="allow_breaking" in request.form,
    )
    return _follow(submissions.check(current_registry(), current_actor(), name, str(number), order))


def _form(
    template: str, act: Callable[[], Response], facts: Callable[[], dict[str, Any]]
) -> Response:
    """`facts` are read after a refusal, so that the next attempt rests on what is true now."""
    problem: Problem | None = None
    if request.method == "POST":
        try:
            return act()
        except (Conflict, Forbidden, Invalid) as refusal:
            problem = refusal
    status = problem.status if problem else HTTPStatus.OK
    return render(f"forms/{template}", status, problem=problem, **facts())


def _field(key: str) -> str:
    return request.form.get(key, "").replace("\r\n", "\n").strip()


def _order(kind: type[DocumentT], **fields: Any) -> DocumentT:
    return validate(kind, fields, "the form")


def _new_names(version: VersionView) -> dict[str, str]:
    """Fields go by position, because a browser would alter line breaks in a tensor's name."""
    ports = enumerate([*version.inputs, *version.outputs])
    asked = [(port.name, new) for place, port in ports if (new := _field(f"name:{place}"))]
    names = dict(asked)
    for old, new in asked:
        if names[old] != new:
            raise Invalid("two_names", f"`{old}` is one value, so give it one new name.")
    if not names:
        raise Invalid("nothing_to_rename", "Give a new name to at least one input or output.")
    return names


def _follow(job: JobView) -> Response:
    return go_to(url_for("activity_pages.job", key=job.id))
