"""Show a version's report."""

from onnxgate.cli import options
from onnxgate.cli.output.catalog import print_report
from onnxgate.cli.output.console import print_json


def report(
    version: options.VersionArgument,
    junit: options.JUnit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Show a version's newest report, without running the gate."""
    from onnxgate.cli.output.report_files import write_report

    with options.open_client() as client:
        view = client.report(*options.split_version(version))
    write_report(view, junit=junit, markdown=markdown)
    if as_json:
        print_json(view)
    else:
        print_report(view)
