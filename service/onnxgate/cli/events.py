"""Show the audit trail."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list

Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="ISO 8601. UTC unless it has a time zone.")
]


def list_events(
    model: options.OptionalModelArgument = None,
    actor: Annotated[str | None, typer.Option(help="A token's name.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as alias.published, or alias.")] = None,
    since: Time = None,
    until: Time = None,
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """Show the audit trail, newest first."""
    with options.open_client() as client:
        events = client.events(model, actor=actor, kind=kind, since=since, until=until, limit=limit)
    print_list(events, columns.EVENTS, as_json)
