"""List models, and change descriptions, tags and metrics."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list, print_result


def list_models(
    search: Annotated[str, typer.Argument(help="Part of a name or description.")] = "",
    as_json: options.Json = False,
) -> None:
    """List or search the models."""
    with options.open_client() as client:
        models = client.models(search)
    print_list(models, columns.MODELS, as_json)


def describe(
    target: Annotated[str, typer.Argument(metavar="MODEL|VERSION", help="ocr, or ocr:2.")],
    description: Annotated[str | None, typer.Option(help="The new description.")] = None,
    tag: options.Tags = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a tag.")] = None,
    metric: options.Metrics = None,
    as_json: options.Json = False,
) -> None:
    """Describe and tag a model or a version, or attach metrics to a version."""
    model, ref = options.split_version(target)
    tags = {**options.parse_pairs(tag, "--tag"), **dict.fromkeys(untag or ())}
    if model == target and metric:
        raise typer.BadParameter(f"Metrics belong to a version, such as {model}:1.")
    metrics = options.parse_metrics(metric)
    with options.open_client() as client:
        view = (
            client.update_model(model, description=description, tags=tags)
            if model == target
            else client.update_version(
                model, ref, description=description, tags=tags, metrics=metrics
            )
        )
    print_result(view, f"Updated {target}.", as_json)
