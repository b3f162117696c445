"""Import models from MLflow, with one push per version."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus
from onnxgate.cli.output.console import print_json
from onnxgate.cli.output.jobs import print_import_entry, print_import_totals

#: Worst first. The worst outcome decides.
_EXIT_STATUSES = {
    "failed": ExitStatus.ERROR,
    "refused": ExitStatus.GATE_REFUSED,
    "waiting": ExitStatus.AWAITING_APPROVAL,
}


def import_mlflow(
    uri: Annotated[str, typer.Argument(metavar="URI", help="The MLflow server's address.")],
    model: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Only this model. Repeatable.")
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=NAME", help="Give a model another name here. Repeatable."),
    ] = None,
    goldens: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL=PATH",
            help="A model's golden cases, or `generate`. With one --model, PATH is enough. "
            "Repeatable.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Import ONNX models from MLflow, with their versions, tags and descriptions.

    Aliases move only through the gate, which needs --goldens. It is safe to run again. MODEL is
    the name in MLflow. To sign in to MLflow, set MLFLOW_TRACKING_TOKEN, or
    MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.
    """
    from onnxgate.client import mlflow_import

    cases = _goldens_by_model(goldens or [], model or [])
    names = options.parse_pairs(name, "--name", split_at_last=True)
    entries = []
    with options.open_client() as client:
        for entry in mlflow_import.import_mlflow(
            client, uri, only=model or (), names=names, goldens=cases
        ):
            entries.append(entry)
            if not as_json:
                print_import_entry(entry)
    counts: Counter[str] = Counter(entry.outcome for entry in entries)
    if as_json:
        print_json(entries)
    else:
        print_import_totals(counts)
    for outcome, status in _EXIT_STATUSES.items():
        if counts[outcome]:
            raise typer.Exit(status)


def _goldens_by_model(texts: list[str], models: list[str]) -> dict[str, str]:
    from onnxgate.domain.goldens import GENERATE

    if len(models) == len(texts) == 1 and not texts[0].startswith(f"{models[0]}="):
        cases = {models[0]: texts[0]}
    else:
        cases = options.parse_pairs(texts, "--goldens")
    for path in cases.values():
        if path != GENERATE and not (path and Path(path).exists()):
            raise typer.BadParameter(f"There is no file `{path}`.", param_hint="--goldens")
    return cases
