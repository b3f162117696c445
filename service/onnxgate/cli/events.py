"""Show the audit trail."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list

_TIME = "ISO 8601, in UTC unless it has a time zone. A date means the start of that day."
Since = Annotated[str | None, typer.Option(metavar="TIME", help=f"From this time on. {_TIME}")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before this time.")]


def list_events(
    model: options.OptionalModelArgument = None,
    actor: Annotated[str | None, typer.Option(help="A token's name.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as alias.published, or alias.")] = None,
    since: Since = None,
    until: Until = None,
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """Show the audit trail, newest first."""
    with options.open_client() as client:
        events = client.events(model, actor=actor, kind=kind, since=since, until=until, limit=limit)
    print_list(events, columns.EVENTS, as_json)
