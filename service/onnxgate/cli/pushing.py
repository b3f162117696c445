"""Send a model in, and take one out."""

from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import end_with, report_of
from onnxgate.cli.output import answer

commands = typer.Typer()


@commands.command()
def push(
    model: options.ModelArgument,
    file: Annotated[Path, typer.Argument(exists=True, help="An ONNX file, or a zip or tar.")],
    goldens: Annotated[
        str | None, typer.Option(metavar="PATH", help="A file or folder of cases, or `generate`.")
    ] = None,
    replace_goldens: Annotated[
        bool, typer.Option("--replace-goldens", help="Start the golden set over with these.")
    ] = False,
    append_goldens: Annotated[
        bool, typer.Option("--append-goldens", help="Add these to the golden set.")
    ] = False,
    rename: options.Renames = None,
    standardize: options.Standardize = False,
    recipe: options.Recipe = None,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    description: Annotated[str | None, typer.Option(help="What this version is.")] = None,
    tag: options.Tags = None,
    metric: options.Metrics = None,
    no_wait: options.NoWait = False,
    as_json: options.Json = False,
) -> None:
    """Upload a model, edit it, run the gate and publish it."""
    if (replace_goldens or append_goldens) and goldens is None:
        raise typer.BadParameter("--replace-goldens and --append-goldens need --goldens.")
    with options.connected() as client:
        job = client.push(
            model,
            file,
            goldens=goldens,
            replace_goldens=replace_goldens,
            append_goldens=append_goldens,
            rename=options.renames(rename),
            standardize=standardize,
            steps=options.read_recipe(recipe),
            publish=publish,
            allow_breaking=allow_breaking,
            description=description,
            tags=options.pairs(tag, "--tag"),
            metrics=options.numbers(metric),
            wait=not no_wait,
        )
        report = report_of(client, job)
    end_with(job, report, as_json=as_json)


@commands.command()
def pull(
    version: options.VersionArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", file_okay=False, help="The folder to write to.")
    ] = Path(),
    as_json: options.Json = False,
) -> None:
    """Download a version's files, verified by digest."""
    with options.connected() as client:
        view = client.version(*options.split_version(version))
        graph = client.pull(view.model, view.version, output)
    sentence = f"Wrote {view.model}:{view.version} ({view.status}) to {graph}."
    answer(view.model_dump(mode="json") | {"path": str(graph)}, sentence, as_json)
