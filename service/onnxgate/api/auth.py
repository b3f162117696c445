"""Create, list and revoke tokens."""

from apiflask import APIBlueprint

from onnxgate.api.common.api_version import for_caller
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.auth import NewToken, TokenRequest, TokenView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry.auth import tokens

blueprint = APIBlueprint("auth", __name__, tag="Tokens")


@blueprint.post("/tokens")
@blueprint.input(TokenRequest, arg_name="body")
@blueprint.output(NewToken, status_code=201)
@allow("admin")
def create_token(body: TokenRequest) -> NewToken:
    """Create a token. After the first one, the server always requires a token."""
    return tokens.create_token(current_registry(), current_actor(), body)


@blueprint.get("/tokens")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[TokenView])
@allow("admin")
def list_tokens(page: PageRequest) -> Page[TokenView]:
    """List tokens, without their secrets."""
    return for_caller(tokens.list_tokens(current_registry(), current_actor(), page))


@blueprint.delete("/tokens/<path:name>")
@blueprint.output(TokenView)
@allow("admin")
def revoke_token(name: str) -> TokenView:
    """Revoke a token, and with it its browser sessions."""
    return for_caller(tokens.revoke_token(current_registry(), current_actor(), name))
