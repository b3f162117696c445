"""Aliases: resolve, publish, roll back."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.publishing import AliasMoveView, PublishRequest, RollbackRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.publishing import aliases, publications, rollbacks

blueprint = APIBlueprint("aliases", __name__)

ALIAS = "/models/<model>/aliases/<alias>"


@blueprint.get(ALIAS)
@blueprint.output(VersionView)
@allow("reader")
def resolve(model: str, alias: str) -> Response:
    """Read the version that an alias serves."""
    body = aliases.resolve_alias(current_registry(), current_actor(), model, alias)
    return Response(body, mimetype="application/json")


@blueprint.put(ALIAS)
@blueprint.input(PublishRequest, arg_name="request")
@blueprint.output(VersionView)
@allow("writer")
def publish(model: str, alias: str, request: PublishRequest) -> VersionView:
    """Publish a version. A refusal is 409, and lists every reason."""
    return publications.publish(current_registry(), current_actor(), model, alias, request)


@blueprint.post(f"{ALIAS}/rollback")
@blueprint.input(RollbackRequest, arg_name="request")
@blueprint.output(VersionView)
@allow("writer")
def roll_back(model: str, alias: str, request: RollbackRequest) -> VersionView:
    """Step back through the alias's history. This needs no worker."""
    return rollbacks.rollback(current_registry(), current_actor(), model, alias, request)


@blueprint.get(f"{ALIAS}/history")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[AliasMoveView])
@allow("reader")
def history(model: str, alias: str, page: PageRequest) -> Page[AliasMoveView]:
    """List who moved an alias and when, newest first."""
    return aliases.alias_history(current_registry(), current_actor(), model, alias, page)
