"""Show a version's report."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output.catalog import print_report
from onnxgate.cli.output.console import print_json
from onnxgate.cli.output.evaluation import print_wrong_rows


def report(
    version: options.VersionArgument,
    junit: options.JUnit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
    wrong_rows: Annotated[
        bool, typer.Option("--wrong-rows", help="List the rows behind the metrics instead.")
    ] = False,
) -> None:
    """Show a version's newest report, without running the gate."""
    from onnxgate.cli.output.report_files import write_report

    with options.open_client() as client:
        view = client.report(*options.split_version(version))
    write_report(view, junit=junit, markdown=markdown)
    if as_json:
        print_json(view)
    elif wrong_rows:
        print_wrong_rows(view.checks)
    else:
        print_report(view)
