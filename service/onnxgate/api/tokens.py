"""Tokens."""

from apiflask import APIBlueprint

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.domain.auth import NewToken, TokenRequest, TokenView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry.auth import tokens

blueprint = APIBlueprint("tokens", __name__)


@blueprint.post("/tokens")
@blueprint.input(TokenRequest, arg_name="request")
@blueprint.output(NewToken, status_code=201)
@allow("admin")
def create_token(request: TokenRequest) -> NewToken:
    """Make a token. The first one closes the server for good."""
    return tokens.create_token(current_registry(), current_actor(), request)


@blueprint.get("/tokens")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[TokenView])
@allow("admin")
def list_tokens(page: PageRequest) -> Page[TokenView]:
    """List tokens, without their secrets."""
    return tokens.list_tokens(current_registry(), current_actor(), page)


@blueprint.delete("/tokens/<path:name>")
@blueprint.output(TokenView)
@allow("admin")
def revoke_token(name: str) -> TokenView:
    """Revoke a token, and with it its browser sessions."""
    return tokens.revoke_token(current_registry(), current_actor(), name)
