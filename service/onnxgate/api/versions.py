"""Versions: history, files, reports, edits, checks and people's decisions."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.api.description import gives_file
from onnxgate.api.downloads import send_stored
from onnxgate.api.jobs import accepted, retry_of
from onnxgate.domain.approvals import ApprovalRequest, ApprovalView
from onnxgate.domain.jobs import EditRequest, JobView, Publishing
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.publishing import WithdrawRequest
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionChanges, VersionView
from onnxgate.registry.catalog import reports, versions
from onnxgate.registry.jobs import submissions
from onnxgate.registry.publishing import approvals, serving, withdrawals

blueprint = APIBlueprint("versions", __name__)

VERSION = "/models/<model>/versions/<ref>"


@blueprint.get("/models/<model>/versions")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[VersionView])
@allow("reader")
def list_versions(model: str, page: PageRequest) -> Page[VersionView]:
    """List a model's history, newest first."""
    return versions.list_versions(current_registry(), current_actor(), model, page)


@blueprint.get(VERSION)
@blueprint.output(VersionView)
@allow("reader")
def get_version(model: str, ref: str) -> VersionView:
    """Read a version, by number, alias or `latest`."""
    return versions.get_version(current_registry(), current_actor(), model, ref)


@blueprint.get("/models/<model>/published/<ref>")
@blueprint.output(VersionView)
@allow("reader")
def get_published(model: str, ref: str) -> VersionView:
    """Read a version only if it was published and is not withdrawn. `latest` is the newest such."""
    return serving.get_servable(current_registry(), current_actor(), model, ref)


@blueprint.patch(VERSION)
@blueprint.input(VersionChanges, arg_name="changes")
@blueprint.output(VersionView)
@allow("writer")
def update_version(model: str, ref: str, changes: VersionChanges) -> VersionView:
    """Describe and tag a version, or attach metrics to it."""
    return versions.update_version(current_registry(), current_actor(), model, ref, changes)


@blueprint.get(f"{VERSION}/files/<path:path>")
@blueprint.doc(responses=gives_file())
@allow("reader")
def download(model: str, ref: str, path: str) -> Response:
    """Download a file. The graph is always `model.onnx`."""
    return send_stored(versions.find_file(current_registry(), current_actor(), model, ref, path))


@blueprint.get(f"{VERSION}/report")
@blueprint.output(ReportView)
@allow("reader")
def get_report(model: str, ref: str) -> ReportView:
    """Read the newest report."""
    return reports.get_report(current_registry(), current_actor(), model, ref)


@blueprint.get(f"{VERSION}/reports")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[ReportView])
@allow("reader")
def list_reports(model: str, ref: str, page: PageRequest) -> Page[ReportView]:
    """List a version's reports, newest first."""
    return reports.list_reports(current_registry(), current_actor(), model, ref, page)


@blueprint.post(f"{VERSION}/edits")
@blueprint.input(EditRequest, arg_name="order")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def edit(model: str, ref: str, order: EditRequest) -> tuple[JobView, dict[str, str]]:
    """Make a new version by applying steps: all of them or none."""
    registry, actor = current_registry(), current_actor()
    return accepted(submissions.edit(registry, actor, model, ref, order, retry_of(order)))


@blueprint.post(f"{VERSION}/checks")
@blueprint.input(Publishing, arg_name="order")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def check(model: str, ref: str, order: Publishing) -> tuple[JobView, dict[str, str]]:
    """Run the gate again."""
    registry, actor = current_registry(), current_actor()
    return accepted(submissions.check(registry, actor, model, ref, order, retry_of(order)))


@blueprint.post(f"{VERSION}/approvals")
@blueprint.input(ApprovalRequest, arg_name="decision")
@blueprint.output(ApprovalView, status_code=201)
@allow("approver")
def decide(model: str, ref: str, decision: ApprovalRequest) -> ApprovalView:
    """Approve the newest report, reject the version, or lift a rejection."""
    return approvals.decide(current_registry(), current_actor(), model, ref, decision)


@blueprint.get(f"{VERSION}/approvals")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[ApprovalView])
@allow("reader")
def list_approvals(model: str, ref: str, page: PageRequest) -> Page[ApprovalView]:
    """List the decisions on a version, newest first."""
    return approvals.list_approvals(current_registry(), current_actor(), model, ref, page)


@blueprint.post(f"{VERSION}/withdraw")
@blueprint.input(WithdrawRequest, arg_name="order")
@blueprint.output(VersionView)
@allow("writer")
def withdraw(model: str, ref: str, order: WithdrawRequest) -> VersionView:
    """Take a version out of service for good."""
    return withdrawals.withdraw(current_registry(), current_actor(), model, ref, order)
