"""Move aliases, and decide on versions."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import answer

commands = typer.Typer()

Expected = Annotated[
    int | None, typer.Option(min=0, help="Refuse unless the alias serves this version now.")
]
Comment = Annotated[str, typer.Option("--comment", "-m", help="Why.")]


@commands.command()
def publish(
    version: options.VersionArgument,
    alias: Annotated[str, typer.Argument(metavar="ALIAS")],
    expected_version: Expected = None,
    allow_breaking: options.AllowBreaking = False,
    as_json: options.Json = False,
) -> None:
    """Point an alias at a version that passed. A stale one is checked again first."""
    with options.connected() as client:
        view = client.publish(
            *options.split_version(version),
            alias,
            expected_version=expected_version,
            allow_breaking=allow_breaking,
        )
    answer(view, f"Published: {view.model}@{alias} is version {view.version}.", as_json)


@commands.command()
def rollback(
    target: Annotated[str, typer.Argument(metavar="MODEL@ALIAS")],
    alias: Annotated[str | None, typer.Argument(hidden=True)] = None,
    expected_version: Expected = None,
    as_json: options.Json = False,
) -> None:
    """Step an alias back through its history. This needs no worker."""
    model, alias = (target, alias) if alias else options.split_version(target)
    if alias == "latest":
        raise typer.BadParameter(f"Name the alias, as in {model}@production.")
    with options.connected() as client:
        view = client.rollback(model, alias, expected_version=expected_version)
    answer(view, f"Rolled back: {model}@{alias} is version {view.version}.", as_json)


@commands.command()
def approve(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Approve a version's newest report."""
    with options.connected() as client:
        model, ref = options.split_version(version)
        approval = client.approve(model, ref, comment)
        aliases = client.version(model, approval.version).aliases
    served = f" It is served at {', '.join(aliases)}." if aliases else ""
    answer(approval, f"Approved {model}:{approval.version}.{served}", as_json)


@commands.command()
def reject(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Block a version and its descendants until an approver lifts the rejection."""
    with options.connected() as client:
        approval = client.reject(*options.split_version(version), comment)
    answer(approval, f"Rejected version {approval.version}.", as_json)


@commands.command()
def lift(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Lift the rejections of a version."""
    with options.connected() as client:
        approval = client.lift_rejection(*options.split_version(version), comment)
    answer(approval, f"Lifted the rejection of version {approval.version}.", as_json)


@commands.command()
def withdraw(
    version: options.VersionArgument,
    reason: Annotated[str, typer.Option(help="Why.")],
    roll_back: Annotated[
        bool, typer.Option("--rollback", help="Roll back the aliases that serve it.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Take a version out of service for good."""
    with options.connected() as client:
        view = client.withdraw(*options.split_version(version), reason, rollback=roll_back)
    answer(view, f"Withdrew {view.model}:{view.version}.", as_json)
