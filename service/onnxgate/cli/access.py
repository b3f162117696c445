"""Tokens: through the API, or straight in the database for an operator who has none."""

import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from onnxgate.cli import options
from onnxgate.cli.output import answer, complain, listing

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.auth import NewToken, TokenView
    from onnxgate.registry import Registry

T = TypeVar("T")

commands = typer.Typer()
token = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)
commands.add_typer(token, name="token")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="Who acts, in the audit trail.")]
DataDir = Annotated[
    Path | None,
    typer.Option(
        file_okay=False, help="Work on this registry's database, and not through its API."
    ),
]


class RoleChoice(StrEnum):
    reader = "reader"
    writer = "writer"
    approver = "approver"
    admin = "admin"


@token.command()
def create(
    name: NameArgument,
    role: Annotated[RoleChoice, typer.Option(help="Each can do all that those before it can.")],
    models: Annotated[str, typer.Option(metavar="PATTERN", help="The models in reach.")] = "*",
    expires_in_days: Annotated[float | None, typer.Option(help="By default, never.")] = None,
    data_dir: DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Make a token, and print its secret once. The first token closes the server for good."""
    from onnxgate.domain.auth import TokenRequest
    from onnxgate.domain.documents import validate

    fields = {
        "name": name,
        "role": role.value,
        "models": models,
        "expires_in_days": expires_in_days,
    }
    request = validate(TokenRequest, fields, "the token")

    def directly(registry: "Registry") -> "NewToken":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.registry.auth.tokens import create_token

        return create_token(registry, LOCAL, request)

    made = _either(data_dir, directly, lambda client: client.create_token(**request.model_dump()))
    answer(made, made.token, as_json)
    complain(f"That is the {role} token `{name}`. It is not shown again.")


@token.command("list")
def list_tokens(data_dir: DataDir = None, as_json: options.Json = False) -> None:
    """List tokens, without their secrets."""

    def directly(registry: "Registry") -> "list[TokenView]":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.domain.paging import PageRequest
        from onnxgate.registry.auth import tokens

        return tokens.list_tokens(registry, LOCAL, PageRequest(limit=1000)).items

    listing(
        _either(data_dir, directly, lambda client: client.tokens()),
        {
            "Name": lambda each: each.name,
            "Role": lambda each: each.role,
            "Models": lambda each: each.models,
            "Made": lambda each: each.created_at,
            "Expires": lambda each: each.expires_at,
            "Revoked": lambda each: each.revoked_at,
        },
        as_json,
    )


@token.command()
def revoke(name: NameArgument, data_dir: DataDir = None, as_json: options.Json = False) -> None:
    """Revoke a token, and with it its browser sessions."""

    def directly(registry: "Registry") -> "TokenView":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.registry.auth.tokens import revoke_token

        return revoke_token(registry, LOCAL, name)

    revoked = _either(data_dir, directly, lambda client: client.revoke_token(name))
    answer(revoked, f"Revoked the token `{name}`.", as_json)


def _either(
    data_dir: Path | None, directly: Callable[["Registry"], T], by_api: Callable[["Client"], T]
) -> T:
    if data_dir is None and not _is_operator():
        with options.connected() as client:
            return by_api(client)
    from onnxgate.server.launch import opened
    from onnxgate.settings import load_settings

    settings = load_settings(data_dir)
    # A shared database is migrated only when its operator says so.
    with opened(settings, migrate=settings.database_url is None) as registry:
        return directly(registry)


def _is_operator() -> bool:
    """Whether the caller has no token, and stands where the server's own settings apply."""
    if os.environ.get("ONNXGATE_TOKEN"):
        return False
    if os.environ.get("ONNXGATE_DATA_DIR") or os.environ.get("ONNXGATE_DATABASE_URL"):
        return True
    return not os.environ.get("ONNXGATE_URL") and Path("onnxgate-data/registry.db").exists()
