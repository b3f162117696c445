"""Tokens: through the API, or directly in the database for an operator who has none."""

import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list, print_result, print_stderr

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.auth import NewToken, TokenView
    from onnxgate.registry import Registry

T = TypeVar("T")


NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="Its name in the audit trail.")]
DatabaseDataDir = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="Use this registry's database directly, not its API."),
]


class RoleChoice(StrEnum):
    consumer = "consumer"
    reader = "reader"
    writer = "writer"
    approver = "approver"
    admin = "admin"


def create_token(
    name: NameArgument,
    role: Annotated[RoleChoice, typer.Option(help="Each role includes those before it.")],
    models: Annotated[str, typer.Option(metavar="PATTERN", help="The models it can access.")] = "*",
    expires_in_days: Annotated[
        float | None, typer.Option(help="By default it never expires.")
    ] = None,
    data_dir: DatabaseDataDir = None,
    as_json: options.Json = False,
) -> None:
    """Create a token, and print its secret once.

    From the first token on, the server always requires a token.
    """
    from onnxgate.domain.auth import TokenRequest
    from onnxgate.domain.documents.validation import validate

    fields = {
        "name": name,
        "role": role.value,
        "models": models,
        "expires_in_days": expires_in_days,
    }
    request = validate(TokenRequest, fields, "the token")

    def in_database(registry: "Registry") -> "NewToken":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.registry.auth import tokens

        return tokens.create_token(registry, LOCAL, request)

    created = _in_database_or_by_api(
        data_dir, in_database, lambda client: client.create_token(**request.model_dump())
    )
    print_result(created, created.token, as_json)
    print_stderr(f"That is the {role} token `{name}`. It is not shown again.")


def list_tokens(data_dir: DatabaseDataDir = None, as_json: options.Json = False) -> None:
    """List tokens, without their secrets."""

    def in_database(registry: "Registry") -> "list[TokenView]":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.domain.paging import PageRequest
        from onnxgate.registry.auth import tokens

        pages = [tokens.list_tokens(registry, LOCAL, PageRequest())]
        while cursor := pages[-1].next_cursor:
            pages.append(tokens.list_tokens(registry, LOCAL, PageRequest(cursor=cursor)))
        return [token for page in pages for token in page.items]

    views = _in_database_or_by_api(data_dir, in_database, lambda client: client.tokens())
    print_list(views, columns.TOKENS, as_json)


def revoke_token(
    name: NameArgument, data_dir: DatabaseDataDir = None, as_json: options.Json = False
) -> None:
    """Revoke a token, and end its browser sessions."""

    def in_database(registry: "Registry") -> "TokenView":
        from onnxgate.domain.auth import LOCAL
        from onnxgate.registry.auth import tokens

        return tokens.revoke_token(registry, LOCAL, name)

    revoked = _in_database_or_by_api(
        data_dir, in_database, lambda client: client.revoke_token(name)
    )
    print_result(revoked, f"Revoked the token `{name}`.", as_json)


def _in_database_or_by_api(
    data_dir: Path | None, in_database: Callable[["Registry"], T], by_api: Callable[["Client"], T]
) -> T:
    if data_dir is None and not _is_operator():
        with options.open_client() as client:
            return by_api(client)
    from onnxgate.server.launch import open_registry
    from onnxgate.settings import load_settings

    settings = load_settings(data_dir)
    # A shared database is migrated only when its operator says so.
    with open_registry(settings, migrate=settings.database_url is None) as registry:
        return in_database(registry)


def _is_operator() -> bool:
    """Whether the caller has no token, and runs the command with the server's own settings."""
    if os.environ.get("ONNXGATE_TOKEN"):
        return False
    if os.environ.get("ONNXGATE_DATA_DIR") or os.environ.get("ONNXGATE_DATABASE_URL"):
        return True
    return not os.environ.get("ONNXGATE_URL") and Path("onnxgate-data/registry.db").exists()
