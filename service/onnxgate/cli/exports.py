"""Export a version to another format."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import end_with, exit_status, show_checks
from onnxgate.cli.output import print_json, say

commands = typer.Typer()


class FormatChoice(StrEnum):
    pytorch = "pytorch"


Format = Annotated[FormatChoice, typer.Option("--format", help="What to convert it to.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A file or a folder. [default: MODEL-N-FORMAT.zip]"),
]
Existing = Annotated[
    bool, typer.Option("--existing", help="Fetch the last export, which a reader may do too.")
]


@commands.command()
def export(
    version: options.VersionArgument,
    export_format: Format = FormatChoice.pytorch,
    output: Output = None,
    existing: Existing = False,
    as_json: options.Json = False,
) -> None:
    """Convert a version, prove the result on the golden set, and download it if it passes."""
    from onnxgate.domain.exports import ExportView

    model, ref = options.split_version(version)
    report = target = None
    with options.connected() as client:
        if existing:
            report = client.export_report(model, ref, export_format)
            job = client.job(report.job)
        else:
            job = client.export(model, ref, export_format)
            if job.state == "done":
                report = ExportView.model_validate(job.result["export"])
        if report and report.file:
            name = Path(f"{model}-{report.version}-{export_format}.zip")
            target = output / name if output and output.is_dir() else output or name
            client.pull_export(model, report.version, target, export_format)

    if report is None:
        end_with(job, None, as_json=as_json)
    if as_json:
        print_json(job.model_dump(mode="json") | {"path": target and str(target)})
    else:
        outcome = "passed" if target else "did not pass"
        say(f"The {export_format} export of {model}:{report.version} {outcome} its proof:")
        show_checks(report.checks)
        if target:
            say(f"Saved as {target}.")
    raise typer.Exit(exit_status(job))
