"""Edit a version."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import end_with, report_of

commands = typer.Typer()


@commands.command()
def edit(
    version: options.VersionArgument,
    recipe: options.Recipe = None,
    rename: options.Renames = None,
    standardize: options.Standardize = False,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would change, and store nothing.")
    ] = False,
    no_wait: options.NoWait = False,
    as_json: options.Json = False,
) -> None:
    """Make a new version by applying steps, with the proof."""
    if not (recipe or rename or standardize):
        raise typer.BadParameter("Give --recipe, --rename or --standardize.")
    with options.connected() as client:
        job = client.edit(
            *options.split_version(version),
            options.read_recipe(recipe),
            rename=options.renames(rename),
            standardize=standardize,
            publish=publish,
            allow_breaking=allow_breaking,
            dry_run=dry_run,
            wait=not no_wait,
        )
        report = report_of(client, job)
    end_with(job, report, as_json=as_json)
