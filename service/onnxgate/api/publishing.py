"""Aliases, approvals, withdrawals, and what serving systems download."""

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from onnxgate.api.common.api_version import for_caller
from onnxgate.api.common.archives import GZIP, Member, send_tar_gz
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import gives_file
from onnxgate.api.common.paths import ALIAS, VERSION
from onnxgate.domain.approvals import ApprovalRequest, ApprovalView
from onnxgate.domain.base import Record
from onnxgate.domain.formats.layouts import LayoutOptions, arrange
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.publishing import (
    AliasMoveView,
    PublishRequest,
    RollbackRequest,
    UnpublishRequest,
    WithdrawRequest,
)
from onnxgate.domain.versions import ServableVersion, VersionView, WithdrawnVersion
from onnxgate.registry.publishing import (
    aliases,
    approvals,
    publications,
    rollbacks,
    runtime_signatures,
    serving,
    withdrawals,
)

blueprint = APIBlueprint("publishing", __name__, tag="Aliases")


class PublishedOptions(Record):
    wait: float = Field(
        0, ge=0, description="Seconds to wait for a missing `runtime_signature`, up to 20."
    )


@blueprint.get(ALIAS)
@blueprint.output(VersionView)
@allow("consumer")
def resolve_alias(model: str, alias: str) -> Response:
    """Read the version that an alias serves."""
    version_json = aliases.resolve_alias(current_registry(), current_actor(), model, alias)
    return Response(version_json, mimetype="application/json")


@blueprint.put(ALIAS)
@blueprint.input(PublishRequest, arg_name="body")
@blueprint.output(VersionView)
@allow("writer")
def publish(model: str, alias: str, body: PublishRequest) -> VersionView:
    """Publish a version. A refusal is 409, and lists every reason."""
    return publications.publish(current_registry(), current_actor(), model, alias, body)


@blueprint.delete(ALIAS)
@blueprint.input(UnpublishRequest, location="query", arg_name="options")
@blueprint.output(AliasMoveView)
@allow("writer")
def unpublish(model: str, alias: str, options: UnpublishRequest) -> AliasMoveView:
    """Make an alias serve nothing. Its next version is still compared with its last."""
    return publications.unpublish(current_registry(), current_actor(), model, alias, options)


@blueprint.post(f"{ALIAS}/rollback")
@blueprint.input(RollbackRequest, arg_name="body")
@blueprint.output(VersionView)
@allow("writer")
def rollback(model: str, alias: str, body: RollbackRequest) -> VersionView:
    """Return an alias to the version that it served before. This needs no worker."""
    return rollbacks.rollback(current_registry(), current_actor(), model, alias, body)


@blueprint.get(f"{ALIAS}/history")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[AliasMoveView])
@allow("reader")
def alias_history(model: str, alias: str, page: PageRequest) -> Page[AliasMoveView]:
    """List who moved an alias and when, newest first."""
    return for_caller(
        aliases.alias_history(current_registry(), current_actor(), model, alias, page)
    )


@blueprint.post(f"{VERSION}/approvals")
@blueprint.input(ApprovalRequest, arg_name="decision")
@blueprint.output(ApprovalView, status_code=201)
@blueprint.doc(tags=["Versions"])
@allow("approver")
def decide(model: str, ref: str, decision: ApprovalRequest) -> ApprovalView:
    """Approve the newest report, reject the version, or lift a rejection."""
    return approvals.decide(current_registry(), current_actor(), model, ref, decision)


@blueprint.get(f"{VERSION}/approvals")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[ApprovalView])
@blueprint.doc(tags=["Versions"])
@allow("reader")
def list_approvals(model: str, ref: str, page: PageRequest) -> Page[ApprovalView]:
    """List the decisions on a version, newest first."""
    return approvals.list_approvals(current_registry(), current_actor(), model, ref, page)


@blueprint.post(f"{VERSION}/withdraw")
@blueprint.input(WithdrawRequest, arg_name="body")
@blueprint.output(WithdrawnVersion)
@blueprint.doc(tags=["Versions"])
@allow("writer")
def withdraw(model: str, ref: str, body: WithdrawRequest) -> WithdrawnVersion:
    """Take a version out of service permanently."""
    return withdrawals.withdraw(current_registry(), current_actor(), model, ref, body)


@blueprint.get("/models/<model>/published/<ref>")
@blueprint.input(PublishedOptions, location="query", arg_name="options")
@blueprint.output(ServableVersion)
@blueprint.doc(tags=["Versions"])
@allow("consumer")
def get_published(model: str, ref: str, options: PublishedOptions) -> ServableVersion:
    """Read a version that was published and is not withdrawn. `latest` is the newest of those."""
    registry, actor = current_registry(), current_actor()
    runtime_signatures.wait_until_recorded(registry, actor, model, ref, options.wait)
    return serving.get_servable(registry, actor, model, ref)


@blueprint.get(f"{VERSION}/bundles/<layout>.tar.gz")
@blueprint.input(LayoutOptions, location="query", arg_name="options")
@blueprint.doc(responses=gives_file(GZIP, ranges=False), tags=["Bundles"])
@allow("consumer")
def download_bundle(model: str, ref: str, layout: str, options: LayoutOptions) -> Response:
    """Download a published version as a model repository for `triton`, `kserve` or `openvino`."""
    registry = current_registry()
    if layout != "openvino":
        runtime_signatures.wait_until_recorded(registry, current_actor(), model, ref)
    version, files = serving.published_files(registry, current_actor(), model, ref)
    stored = {file.path: file for file in files}
    members: list[Member] = []
    for served in version.served_models():
        plan = arrange(served, layout, options)
        members += [(f"{plan.name}/{at}", len(text), [text]) for at, text in plan.settings.items()]
        for file in served.files:
            blocks = serving.verified_blocks(registry, stored[served.stored_path(file.path)])
            members.append((f"{plan.name}/{plan.files_at}/{file.path}", file.size, blocks))
    file_name = f"{options.name or model}-{version.version}-{layout}.tar.gz"
    return send_tar_gz(file_name, members, version.created_at)
