"""Edit a version, or a local file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from onnxgate.cli import options
from onnxgate.cli.inspection import SUBJECT_HELP, names_a_file
from onnxgate.cli.outcomes import Exit, end_with, report_of
from onnxgate.cli.output import print_json, say

if TYPE_CHECKING:
    from onnxgate.domain.inspection.findings import DryRun

commands = typer.Typer()

_EXITS = {"passed": Exit.DONE, "failed": Exit.GATE_SAID_NO, "error": Exit.OTHER}
_VERDICTS = {"passed": "passes", "failed": "fails", "error": "could not get"}


@commands.command()
def edit(
    subject: Annotated[str, typer.Argument(metavar="VERSION|FILE", help=SUBJECT_HELP)],
    recipe: options.Recipe = None,
    rename: options.Renames = None,
    standardize: options.Standardize = False,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would change, and store nothing.")
    ] = False,
    no_wait: options.NoWait = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="For a file: where to write the result.")
    ] = None,
    goldens: Annotated[
        Path | None, typer.Option(exists=True, help="For a file: cases to check the result on.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For a file: the policy to judge it by."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="For a file: replace a data file beside the output.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Make a new version, or a new file, by applying steps, with the proof."""
    if not (recipe or rename or standardize):
        raise typer.BadParameter("Give --recipe, --rename or --standardize.")
    from onnxgate.client.models import recipe_of

    steps = recipe_of(options.renames(rename), standardize, options.read_recipe(recipe))
    if names_a_file(subject):
        _refuse("a version", publish=publish, allow_breaking=allow_breaking, no_wait=no_wait)
        if output is None and not dry_run:
            raise typer.BadParameter("Give -o with a file to write, or --dry-run.")
        if recipe and output and output.resolve() == recipe.resolve():
            raise typer.BadParameter("That is the recipe.", param_hint="-o")
        given = {"goldens": goldens, "policy": policy, "force": force}
        raise typer.Exit(_edit_file(subject, steps, None if dry_run else output, given, as_json))

    _refuse("a file", output=output, goldens=goldens, policy=policy, force=force)
    with options.connected() as client:
        job = client.edit(
            *options.split_version(subject),
            steps,
            publish=publish,
            allow_breaking=allow_breaking,
            dry_run=dry_run,
            wait=not no_wait,
        )
        report = None if dry_run else report_of(client, job)
    if "dry_run" in job.result and not as_json:
        from onnxgate.domain.inspection.findings import DryRun

        _tell(
            DryRun.model_validate(job.result["dry_run"]), "This was a dry run: nothing is stored."
        )
    end_with(job, report, as_json=as_json)


def _edit_file(
    file: str,
    steps: list[dict[str, Any]],
    output: Path | None,
    given: dict[str, Any],
    as_json: bool,
) -> Exit:
    from onnxgate.cli.progress import progress_bars
    from onnxgate_workers import local

    with progress_bars() as bars:
        if bars:
            given = given | {"progress": lambda stage: bars(stage, None, None)}
        result = local.edit(file, steps, output, **given)
    if as_json:
        print_json(result)
    elif result.files:
        _tell(result, f"The model is in {', '.join(map(str, result.files))}.")
    else:
        _tell(result, "This was a dry run: nothing is written.")
    return _EXITS[result.verdict]


def _tell(result: "DryRun", fate: str) -> None:
    from onnxgate.cli.structures import show_edit

    show_edit(result)
    sentences = [f"The result {_VERDICTS[result.verdict]} its checks."] if result.verdict else []
    if any((check.name, check.outcome) == ("equivalence", "skip") for check in result.checks):
        sentences.append("It could not be compared with the original.")
    say(" ".join([*sentences, fate]))


def _refuse(what: str, **given: object) -> None:
    for name, value in given.items():
        if value:
            flag = f"--{name.replace('_', '-')}"
            raise typer.BadParameter(f"It applies only to {what}.", param_hint=flag)
