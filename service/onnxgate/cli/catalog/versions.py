"""List, show and download versions."""

from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.catalog import print_version
from onnxgate.cli.output.console import print_json, print_list, print_result
from onnxgate.cli.output.publishing import warn_if_unsafe


def history(
    target: Annotated[str, typer.Argument(metavar="MODEL[@ALIAS]")],
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """List a model's versions, or an alias's moves, newest first."""
    model, _, alias = target.partition("@")
    with options.open_client() as client:
        if alias:
            moves = client.alias_history(model, alias, limit=limit)
            print_list(moves, columns.ALIAS_MOVES, as_json)
        else:
            print_list(client.history(model, limit=limit), columns.VERSIONS, as_json)


def show(version: options.VersionArgument, as_json: options.Json = False) -> None:
    """Show a version: its status, interface, files, report and approvals."""
    with options.open_client() as client:
        view = client.version(*options.split_version(version))
        if as_json:
            print_json(view)
            return
        reports = client.reports(view.model, view.version, limit=1)
        decisions = client.approvals(view.model, view.version)
    print_version(view, reports, decisions)


def pull(
    version: options.VersionArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", file_okay=False, help="The folder to write to.")
    ] = Path(),
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Add evidence.json, and model.sig to verify offline.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Download a version's files, verified by digest."""
    with options.open_client() as client:
        view = client.version(*options.split_version(version))
        graph = client.pull(view.model, view.version, output, evidence=evidence)
    sentence = f"Wrote {view.model}:{view.version} ({view.display_status}) to {graph}."
    print_result(view.model_dump(mode="json") | {"path": str(graph)}, sentence, as_json)
    warn_if_unsafe(view)
