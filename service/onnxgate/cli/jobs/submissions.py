"""The commands that start a job: push, edit, export and changes to the goldens."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus, job_exit_status, outcome_exit_status
from onnxgate.cli.jobs.queries import exit_with_job, job_report
from onnxgate.cli.output.console import print_json
from onnxgate.cli.output.jobs import print_export


class FormatChoice(StrEnum):
    pytorch = "pytorch"


def push(
    model: options.ModelArgument,
    file: Annotated[
        Path, typer.Argument(exists=True, help="An ONNX file, a folder, or a zip or tar.")
    ],
    all_files: Annotated[
        bool, typer.Option("--all-files", help="Keep every file that is not hidden or excluded.")
    ] = False,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", metavar="PATH", help="Keep this file too. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Leave out the files that match. Repeatable."),
    ] = None,
    goldens: Annotated[
        str | None, typer.Option(metavar="PATH", help="A file or folder of cases, or `generate`.")
    ] = None,
    replace_goldens: Annotated[
        bool, typer.Option("--replace-goldens", help="Replace the stored cases with these.")
    ] = False,
    append_goldens: Annotated[
        bool, typer.Option("--append-goldens", help="Add these to the stored cases.")
    ] = False,
    reference: Annotated[
        Path | None,
        typer.Option(exists=True, help="Inputs with the training framework's own outputs."),
    ] = None,
    rename: options.Renames = None,
    standardize: options.Standardize = False,
    recipe: options.Recipe = None,
    graph: options.Graph = None,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    description: Annotated[str | None, typer.Option(help="The version's description.")] = None,
    tag: options.Tags = None,
    metric: options.Metrics = None,
    no_wait: options.NoWait = False,
    as_json: options.Json = False,
) -> None:
    """Upload a model, edit it, run the gate and publish it."""
    if (replace_goldens or append_goldens) and goldens is None:
        raise typer.BadParameter("--replace-goldens and --append-goldens need --goldens.")
    with options.open_client() as client:
        job = client.push(
            model,
            file,
            all_files=all_files,
            files=files or (),
            exclude=exclude or (),
            goldens=goldens,
            reference=reference,
            replace_goldens=replace_goldens,
            append_goldens=append_goldens,
            rename=options.parse_renames(rename),
            standardize=standardize,
            steps=options.read_recipe(recipe),
            graph=graph,
            publish=publish,
            allow_breaking=allow_breaking,
            description=description,
            tags=options.parse_pairs(tag, "--tag"),
            metrics=options.parse_metrics(metric),
            wait=not no_wait,
        )
        report = job_report(client, job)
    exit_with_job(job, report, as_json)


def edit(
    subject: Annotated[
        str, typer.Argument(metavar="VERSION|FILE", help=options.FILE_OR_VERSION_HELP)
    ],
    recipe: options.Recipe = None,
    rename: options.Renames = None,
    standardize: options.Standardize = False,
    graph: options.Graph = None,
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
        typer.Option(exists=True, dir_okay=False, help="For a file: the policy to check it with."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="For a file: replace a data file next to the output.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Edit a version or a local file, and verify the result."""
    if not (recipe or rename or standardize):
        raise typer.BadParameter("Give --recipe, --rename or --standardize.")
    from onnxgate.client.jobs import build_recipe

    steps = build_recipe(options.parse_renames(rename), standardize, options.read_recipe(recipe))
    file_flags = {"goldens": goldens, "policy": policy, "force": force}
    if options.is_file_argument(subject):
        options.only_for(
            "a version",
            graph=graph,
            publish=publish,
            allow_breaking=allow_breaking,
            no_wait=no_wait,
        )
        if output is None and not dry_run:
            raise typer.BadParameter("Give -o with a file to write, or --dry-run.")
        if recipe and output and output.resolve() == recipe.resolve():
            raise typer.BadParameter("That would overwrite the recipe.", param_hint="-o")
        target = None if dry_run else output
        raise typer.Exit(_edit_file(subject, steps, target, file_flags, as_json))

    options.only_for("a file", output=output, **file_flags)
    with options.open_client() as client:
        job = client.edit(
            *options.split_version(subject),
            steps,
            graph=graph,
            publish=publish,
            allow_breaking=allow_breaking,
            dry_run=dry_run,
            wait=not no_wait,
        )
        report = None if dry_run else job_report(client, job)
    if "dry_run" in job.result and not as_json:
        from onnxgate.cli.output.inspection import print_edit
        from onnxgate.domain.compatibility import read_answer
        from onnxgate.domain.inspection.findings import DryRun

        result = read_answer(DryRun, job.result["dry_run"])
        print_edit(result, "This was a dry run: nothing is stored.")
    exit_with_job(job, report, as_json)


def add_goldens(
    version: options.VersionArgument,
    cases: Annotated[
        str, typer.Argument(metavar="PATH", help="A file or folder, `generate` or `probe:ID`.")
    ],
    append: Annotated[bool, typer.Option("--append", help="Add to the stored cases.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the stored cases.")] = False,
    graph: options.Graph = None,
    as_json: options.Json = False,
) -> None:
    """Store golden cases, and run the gate on a version.

    The cases use that version's input and output names. Missing outputs are recorded from it.
    """
    with options.open_client() as client:
        model, ref = options.split_version(version)
        job = client.add_goldens(model, ref, cases, append=append, replace=replace, graph=graph)
        report = job_report(client, job)
    exit_with_job(job, report, as_json)


def rerecord_goldens(
    version: options.VersionArgument, graph: options.Graph = None, as_json: options.Json = False
) -> None:
    """Record the expected outputs again from a version. Inputs and labels are kept."""
    with options.open_client() as client:
        job = client.rerecord_goldens(*options.split_version(version), graph=graph)
        report = job_report(client, job)
    exit_with_job(job, report, as_json)


def export(
    version: options.VersionArgument,
    export_format: Annotated[
        FormatChoice, typer.Option("--format", help="The format to convert it to.")
    ] = FormatChoice.pytorch,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A file or a folder. [default: MODEL-N-FORMAT.zip]"),
    ] = None,
    existing: Annotated[
        bool, typer.Option("--existing", help="Download the last export. A reader may do this.")
    ] = False,
    graph: options.Graph = None,
    as_json: options.Json = False,
) -> None:
    """Convert a version to PyTorch. The result is downloaded if it passes on the goldens."""
    from onnxgate.domain.compatibility import read_answer
    from onnxgate.domain.exports import ExportView

    model, ref = options.split_version(version)
    report = target = None
    with options.open_client() as client:
        if existing:
            report = client.export_report(model, ref, export_format, graph=graph)
            job = client.job(report.job)
        else:
            job = client.export(model, ref, export_format, graph=graph)
            if job.state == "done":
                report = read_answer(ExportView, job.result["export"])
        if report and report.file:
            stem = f"{model}-{graph}" if graph else model
            name = Path(f"{stem}-{report.version}-{export_format}.zip")
            target = output / name if output and output.is_dir() else output or name
            client.pull_export(model, report.version, target, export_format, graph=graph)

    if report is None:
        exit_with_job(job, None, as_json)
    if as_json:
        print_json(job.model_dump(mode="json") | {"path": target and str(target)})
    else:
        print_export(report, target)
    raise typer.Exit(job_exit_status(job))


def _edit_file(
    file: str,
    steps: list[dict[str, Any]],
    output: Path | None,
    flags: dict[str, Any],
    as_json: bool,
) -> ExitStatus:
    from onnxgate.cli.output.inspection import print_edit
    from onnxgate.cli.output.progress import progress_bars
    from onnxgate_workers import local

    with progress_bars() as progress:
        if progress:
            flags = flags | {"progress": lambda stage: progress(stage, None, None)}
        result = local.edit(file, steps, output, **flags)
    if as_json:
        print_json(result)
    elif result.files:
        print_edit(result, f"The model is in {', '.join(map(str, result.files))}.")
    else:
        print_edit(result, "This was a dry run: nothing is written.")
    return outcome_exit_status(result.verdict)
