"""List and download golden revisions. Changing them is a job: see jobs/submissions.py."""

from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list, print_result
from onnxgate.domain.errors import counted


def list_goldens(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """List the golden revisions."""
    with options.open_client() as client:
        revisions = client.goldens(model)
    print_list(revisions, columns.GOLDENS, as_json)


def pull_goldens(
    model: options.ModelArgument,
    revision: Annotated[str, typer.Option(help="A revision's number.")] = "latest",
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")
    ] = Path("goldens.zip"),
    graph: options.Graph = None,
    as_json: options.Json = False,
) -> None:
    """Download a revision as a zip of ONNX test data."""
    with options.open_client() as client:
        view = client.pull_goldens(model, output, revision, graph=graph)
    sentence = f"Wrote revision {view.revision} ({counted(view.cases, 'case')}) to {output}."
    print_result(view, sentence, as_json)
