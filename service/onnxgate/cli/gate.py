"""Run the gate, and set what it judges by: goldens and the policy."""

from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import end_with, report_of, show_checks
from onnxgate.cli.output import answer, listing, print_json, say
from onnxgate.domain.errors import counted

commands = typer.Typer()
goldens = typer.Typer(help="Add, list, download and re-record golden cases.", no_args_is_help=True)
policy = typer.Typer(help="Read and set a model's policy.", no_args_is_help=True)
commands.add_typer(goldens, name="goldens")
commands.add_typer(policy, name="policy")

JUnit = Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as JUnit XML.")]
Markdown = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write the report as Markdown.")
]


@commands.command()
def check(
    version: options.VersionArgument,
    junit: JUnit = None,
    markdown: Markdown = None,
    publish: options.Publish = None,
    allow_breaking: options.AllowBreaking = False,
    as_json: options.Json = False,
) -> None:
    """Run the gate on a version again."""
    from onnxgate.cli.report_files import write_report

    with options.connected() as client:
        job = client.check(
            *options.split_version(version), publish=publish, allow_breaking=allow_breaking
        )
        report = report_of(client, job)
    if report:
        write_report(report, junit=junit, markdown=markdown)
    end_with(job, report, as_json=as_json)


@commands.command()
def report(
    version: options.VersionArgument,
    junit: JUnit = None,
    markdown: Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Show a version's newest report, without running the gate."""
    from onnxgate.cli.report_files import headline, write_report

    with options.connected() as client:
        view = client.report(*options.split_version(version))
    write_report(view, junit=junit, markdown=markdown)
    if as_json:
        print_json(view)
    else:
        say(headline(view))
        show_checks(view.checks)


@goldens.command()
def add(
    version: options.VersionArgument,
    cases: Annotated[str, typer.Argument(metavar="PATH", help="A file or folder, or `generate`.")],
    append: Annotated[bool, typer.Option("--append", help="Add to the stored cases.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Start over with these.")] = False,
    as_json: options.Json = False,
) -> None:
    """Store cases in a version's names, record their missing outputs from it, and check it."""
    with options.connected() as client:
        model, ref = options.split_version(version)
        job = client.add_goldens(model, ref, cases, append=append, replace=replace)
        view = report_of(client, job)
    end_with(job, view, as_json=as_json)


@goldens.command()
def rerecord(version: options.VersionArgument, as_json: options.Json = False) -> None:
    """Keep the inputs and labels, and record the expected outputs anew from a version."""
    with options.connected() as client:
        job = client.rerecord_goldens(*options.split_version(version))
        view = report_of(client, job)
    end_with(job, view, as_json=as_json)


@goldens.command("list")
def list_goldens(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """List the golden revisions."""
    with options.connected() as client:
        revisions = client.goldens(model)
    listing(
        revisions,
        {
            "Revision": lambda each: each.revision,
            "Cases": lambda each: each.cases,
            "Labelled": lambda each: each.labelled_cases,
            "Generated": lambda each: each.generated_cases,
            "Recorded from": lambda each: ", ".join(map(str, each.recorded_from)),
            "Author": lambda each: each.author,
            "Made": lambda each: each.created_at,
        },
        as_json,
    )


@goldens.command("pull")
def pull_goldens(
    model: options.ModelArgument,
    revision: Annotated[str, typer.Option(help="A revision's number.")] = "latest",
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False)] = Path("goldens.zip"),
    as_json: options.Json = False,
) -> None:
    """Download a revision as a zip of ONNX test data."""
    with options.connected() as client:
        view = client.pull_goldens(model, output, revision)
    answer(
        view,
        f"Wrote revision {view.revision} ({counted(view.cases, 'case')}) to {output}.",
        as_json,
    )


@policy.command("get")
def get_policy(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """Print the policy as YAML."""
    import yaml

    with options.connected() as client:
        document = client.policy(model)
    if as_json:
        print_json(document)
    else:
        print(yaml.safe_dump(document, sort_keys=False, allow_unicode=True), end="")


@policy.command("set")
def set_policy(
    model: options.ModelArgument,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="JSON or YAML; - is the input.")],
    as_json: options.Json = False,
) -> None:
    """Replace the policy. If it differs, the model's reports become stale."""
    with options.connected() as client:
        revision = client.set_policy(model, file.read())
    answer({"revision": revision}, f"The policy of {model} is at revision {revision}.", as_json)


@policy.command("history")
def policy_history(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """List the policy's revisions."""
    with options.connected() as client:
        revisions = client.policy_revisions(model)
    listing(
        revisions,
        {
            "Revision": lambda each: each.revision,
            "Author": lambda each: each.author,
            "Made": lambda each: each.created_at,
            "Sets": lambda each: ", ".join(each.policy),
        },
        as_json,
    )


@policy.command()
def schema() -> None:
    """Print the JSON Schema of policies."""
    from onnxgate.domain.policy import policy_schema

    print_json(policy_schema())
