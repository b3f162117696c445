"""Look through models, versions, jobs and the audit trail."""

from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import end_with, report_of, show_checks
from onnxgate.cli.output import answer, listing, print_json, say, table
from onnxgate.domain.errors import byte_size

if TYPE_CHECKING:
    from onnxgate.domain.versions import VersionView

commands = typer.Typer()

JobArgument = Annotated[str, typer.Argument(metavar="JOB")]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601; UTC unless it says.")]


@commands.command()
def models(
    search: Annotated[str, typer.Argument(help="Part of a name or description.")] = "",
    as_json: options.Json = False,
) -> None:
    """List or search the models."""
    with options.connected() as client:
        found = client.models(search)
    listing(
        found,
        {
            "Model": lambda model: model.name,
            "Latest": lambda model: model.latest_version,
            "Status": lambda model: model.latest_status,
            "Aliases": lambda model: ", ".join(f"{a}={v}" for a, v in model.aliases.items()),
            "Description": lambda model: model.description,
        },
        as_json,
    )


@commands.command()
def history(
    target: Annotated[str, typer.Argument(metavar="MODEL[@ALIAS]")],
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """List a model's versions, or an alias's moves, newest first."""
    model, _, alias = target.partition("@")
    with options.connected() as client:
        if alias:
            listing(
                client.alias_history(model, alias, limit=limit),
                {
                    "When": lambda move: move.created_at,
                    "Move": lambda move: move.kind,
                    "From": lambda move: move.previous_version,
                    "To": lambda move: move.version,
                    "By": lambda move: move.actor,
                    "Breaks": lambda move: "; ".join(move.breaking_changes),
                },
                as_json,
            )
            return
        listing(
            client.history(model, limit=limit),
            {
                "Version": lambda version: version.version,
                "Status": lambda version: version.status,
                "Aliases": lambda version: ", ".join(version.aliases),
                "Size": lambda version: byte_size(version.size),
                "Author": lambda version: version.author,
                "Made": lambda version: version.created_at,
                "Origin": _origin,
            },
            as_json,
        )


@commands.command()
def show(version: options.VersionArgument, as_json: options.Json = False) -> None:
    """Show a version: its status, interface, files, report and approvals."""
    with options.connected() as client:
        view = client.version(*options.split_version(version))
        if as_json:
            print_json(view)
            return
        reports = client.reports(view.model, view.version, limit=1)
        decisions = client.approvals(view.model, view.version)
    say(f"{view.model}:{view.version} is {view.status}.")
    facts = [
        ("Withdrawn", view.withdrawal_reason),
        ("Aliases", ", ".join(view.aliases)),
        ("Origin", _origin(view)),
        *(("Note", note) for note in view.notes),
        ("Author", view.author),
        ("Made", view.created_at),
        ("Digest", view.digest),
        ("Description", view.description),
        *(("Tag", f"{key}={value}") for key, value in view.tags.items()),
        *(("Metric", f"{name}={value:g}") for name, value in view.metrics.items()),
        *(("Input", f"{port.name}  {port}") for port in view.inputs),
        *(("Output", f"{port.name}  {port}") for port in view.outputs),
        *(("File", f"{file.path}  {byte_size(file.size)}") for file in view.files),
        *(("Decision", f"{each.decision} by {each.actor}  {each.comment}") for each in decisions),
    ]
    table(None, (fact for fact in facts if fact[1]), indent=2)
    for report in reports:
        say(f"Report {report.id}:")
        show_checks(report.checks)


@commands.command()
def describe(
    target: Annotated[str, typer.Argument(metavar="MODEL|VERSION", help="ocr, or ocr:2.")],
    description: Annotated[str | None, typer.Option(help="What it is.")] = None,
    tag: options.Tags = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a tag.")] = None,
    metric: options.Metrics = None,
    as_json: options.Json = False,
) -> None:
    """Describe and tag a model or a version, or attach metrics to a version."""
    model, ref = options.split_version(target)
    tags = {**options.pairs(tag, "--tag"), **dict.fromkeys(untag or ())}
    if model == target and metric:
        raise typer.BadParameter(f"Metrics belong to a version, such as {model}:1.")
    with options.connected() as client:
        view = (
            client.update_model(model, description=description, tags=tags)
            if model == target
            else client.update_version(
                model, ref, description=description, tags=tags, metrics=options.numbers(metric)
            )
        )
    answer(view, f"Updated {target}.", as_json)


@commands.command()
def jobs(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]")] = None,
    state: Annotated[str | None, typer.Option(help="Such as running or failed.")] = None,
    limit: options.Limit = 20,
    as_json: options.Json = False,
) -> None:
    """List jobs, newest first."""
    with options.connected() as client:
        found = client.jobs(model, state=state, limit=limit)
    listing(
        found,
        {
            "Job": lambda job: job.id,
            "Kind": lambda job: job.kind,
            "Model": lambda job: job.model,
            "Version": lambda job: job.version,
            "State": lambda job: job.state,
            "Outcome": lambda job: job.error.code if job.error else job.progress or job.verdict,
            "Made": lambda job: job.created_at,
        },
        as_json,
    )


@commands.command()
def wait(job: JobArgument, as_json: options.Json = False) -> None:
    """Wait for a job, and end as the command that started it would have."""
    with options.connected() as client:
        view = client.wait(job)
        report = report_of(client, view)
    end_with(view, report, as_json=as_json)


@commands.command()
def cancel(job: JobArgument, as_json: options.Json = False) -> None:
    """Stop a job."""
    with options.connected() as client:
        answer(client.cancel(job), f"Cancelled job {job}.", as_json)


@commands.command()
def events(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]")] = None,
    actor: Annotated[str | None, typer.Option(help="A token's name.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as alias.published, or alias.")] = None,
    since: Moment = None,
    until: Moment = None,
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """Show the audit trail, newest first."""
    with options.connected() as client:
        found = client.events(model, actor=actor, kind=kind, since=since, until=until, limit=limit)
    listing(
        found,
        {
            "When": lambda event: event.created_at,
            "Who": lambda event: event.actor,
            "What": lambda event: event.kind,
            "Model": lambda event: event.model,
            "Version": lambda event: event.version,
            "Details": lambda event: " ".join(f"{k}={v}" for k, v in event.details.items() if v),
        },
        as_json,
    )


def _origin(version: "VersionView") -> str:
    if version.parent is None:
        return "Uploaded"
    return f"From {version.parent}: {'; '.join(version.steps_in_words)}"
