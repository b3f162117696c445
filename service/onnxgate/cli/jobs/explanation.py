"""The command `explain`, for a version or for local files."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.jobs.queries import exit_with_job
from onnxgate.cli.output.console import print_json
from onnxgate.cli.output.explanation import print_explanation


def explain(
    subject: Annotated[
        str, typer.Argument(metavar="VERSION|FILE", help=options.FILE_OR_VERSION_HELP)
    ],
    against: Annotated[
        str | None,
        typer.Option(
            metavar="REF|FILE",
            help="The control: a version's number, an alias or a file. [default: the control of "
            "the check `probes`]",
        ),
    ] = None,
    goldens: Annotated[
        Path | None,
        typer.Option(exists=True, help="For a file: the cases to run. [default: generated]"),
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For a file: a policy with its `runtime`."),
    ] = None,
    graph: options.Graph = None,
    no_wait: options.NoWait = False,
    as_json: options.Json = False,
) -> None:
    """Find the nodes at which a model starts to differ from another."""
    if any(map(options.is_file_argument, [subject, against or ""])):
        options.only_for("a version", no_wait=no_wait)
        if against is None:
            raise typer.BadParameter("Give --against with the model to compare it with.")
        _explain_files(subject, against, graph, goldens, policy, as_json)
        return

    options.only_for("a file", goldens=goldens, policy=policy)
    model, ref = options.split_version(subject)
    with options.open_client() as client:
        job = client.explain(
            model, ref, against=_ref_in(model, against), graph=graph, wait=not no_wait
        )
    if as_json and "explanation" in job.result:
        print_json(job.result["explanation"])
    else:
        exit_with_job(job, None, as_json)


def _ref_in(model: str, against: str | None) -> str | None:
    """`3` and `production` may also be written as `ocr:3` and `ocr@production`."""
    if against is None or not {":", "@"} & set(against):
        return against
    other, ref = options.split_version(against)
    if other != model:
        raise typer.BadParameter(
            f"It must be a version of `{model}`. To compare two models, pull one as a file.",
            param_hint="--against",
        )
    return ref


def _explain_files(
    subject: str,
    against: str,
    graph: str | None,
    goldens: Path | None,
    policy: Path | None,
    as_json: bool,
) -> None:
    from onnxgate.cli.output.progress import progress_bars
    from onnxgate_workers import local

    with TemporaryDirectory(prefix="onnxgate-") as folder:
        candidate, control = (options.as_file(each, folder, graph) for each in (subject, against))
        with progress_bars() as bars:
            explanation = local.explain(
                candidate,
                control,
                goldens=goldens,
                policy=policy,
                progress=lambda stage: bars(stage, None, None) if bars else None,
            )
    if as_json:
        print_json(explanation)
    else:
        print_explanation(explanation)
