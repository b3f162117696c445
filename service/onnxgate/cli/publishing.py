"""Move aliases, approve and withdraw versions, and get published ones to a serving system."""

import signal
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus
from onnxgate.cli.failures import os_problem
from onnxgate.cli.output.console import print_result
from onnxgate.cli.output.publishing import (
    move_in_words,
    print_sync_results,
    print_sync_update,
    print_warnings,
)
from onnxgate.domain.errors import Problem

if TYPE_CHECKING:
    from onnxgate.client.publishing.sync import Synced

ExpectedVersion = Annotated[
    int | None, typer.Option(min=0, help="Refuse unless the alias serves this version now.")
]
AliasArgument = Annotated[str, typer.Argument(metavar="MODEL@ALIAS")]
Comment = Annotated[str, typer.Option("--comment", "-m", help="The reason for your decision.")]
LayoutOption = Annotated[
    Literal["triton", "kserve", "openvino"], typer.Option(help="The serving system.")
]
MaxBatchSize = Annotated[
    int,
    typer.Option(
        min=0, help="Let Triton batch requests along the first dimension, up to this size."
    ),
]


def publish(
    version: options.VersionArgument,
    alias: Annotated[str, typer.Argument(metavar="ALIAS")],
    expected_version: ExpectedVersion = None,
    allow_breaking: options.AllowBreaking = False,
    as_json: options.Json = False,
) -> None:
    """Point an alias at a version that passed. If its report is stale, the gate runs first."""
    with options.open_client() as client:
        view = client.publish(
            *options.split_version(version),
            alias,
            expected_version=expected_version,
            allow_breaking=allow_breaking,
        )
    print_result(view, f"Published: {view.model}@{alias} is version {view.version}.", as_json)
    print_warnings(view.warnings)


def unpublish(
    target: AliasArgument, expected_version: ExpectedVersion = None, as_json: options.Json = False
) -> None:
    """Make an alias serve nothing. Its history stays."""
    model, alias = _split_alias(target)
    with options.open_client() as client:
        move = client.unpublish(model, alias, expected_version=expected_version)
    print_result(move, move_in_words(model, move), as_json)


def rollback(
    target: AliasArgument,
    alias: Annotated[str | None, typer.Argument(hidden=True)] = None,
    expected_version: ExpectedVersion = None,
    as_json: options.Json = False,
) -> None:
    """Move an alias back to the version that it served before. This needs no worker."""
    model, alias = _split_alias(f"{target}@{alias}" if alias else target)
    with options.open_client() as client:
        view = client.rollback(model, alias, expected_version=expected_version)
    print_result(view, f"Rolled back: {model}@{alias} is version {view.version}.", as_json)
    print_warnings(view.warnings)


def approve(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Approve a version's newest report."""
    with options.open_client() as client:
        model, ref = options.split_version(version)
        approval = client.approve(model, ref, comment)
        aliases = client.version(model, approval.version).aliases
    served = f" It is served at {', '.join(aliases)}." if aliases else ""
    print_result(approval, f"Approved {model}:{approval.version}.{served}", as_json)


def reject(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Block a version and its descendants until an approver lifts the rejection."""
    with options.open_client() as client:
        approval = client.reject(*options.split_version(version), comment)
    print_result(approval, f"Rejected version {approval.version}.", as_json)


def lift_rejection(
    version: options.VersionArgument, comment: Comment = "", as_json: options.Json = False
) -> None:
    """Lift the rejections of a version."""
    with options.open_client() as client:
        approval = client.lift_rejection(*options.split_version(version), comment)
    print_result(approval, f"Lifted the rejection of version {approval.version}.", as_json)


def withdraw(
    version: options.VersionArgument,
    reason: Annotated[str, typer.Option(help="Why it is withdrawn.")],
    roll_back: Annotated[
        bool, typer.Option("--rollback", help="Roll back the aliases that serve it.")
    ] = False,
    unpublish: Annotated[
        bool, typer.Option("--unpublish", help="Unpublish those that are not rolled back.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Take a version out of service permanently, with its copies and descendants."""
    model, ref = options.split_version(version)
    with options.open_client() as client:
        view = client.withdraw(model, ref, reason, rollback=roll_back, unpublish=unpublish)
    moves = (move_in_words(model, move) for move in view.moves)
    print_result(view, " ".join([f"Withdrew {model}:{view.version}.", *moves]), as_json)
    print_warnings(view.warnings)


def bundle(
    version: options.VersionArgument,
    layout: LayoutOption = "triton",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="[default: MODEL-N-LAYOUT.tar.gz]"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Serve the model under this name.")] = None,
    max_batch_size: MaxBatchSize = 0,
    as_json: options.Json = False,
) -> None:
    """Download a published version as a model repository in a .tar.gz."""
    with options.open_client() as client:
        view = client.published(*options.split_version(version))
        target = output or Path(f"{view.model}-{view.version}-{layout}.tar.gz")
        client.bundle(
            view.model, view.version, target, layout, name=name, max_batch_size=max_batch_size
        )
    sentence = f"Wrote {view.model}:{view.version} to {target}."
    print_result(view.model_dump(mode="json") | {"path": str(target)}, sentence, as_json)


def sync(
    repository: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    versions: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]VERSION...", help="ocr@production, or canary=ocr@staging."),
    ],
    layout: LayoutOption = "triton",
    watch: Annotated[bool, typer.Option("--watch", help="Keep running until stopped.")] = False,
    interval: Annotated[
        float, typer.Option(min=0.1, max=86_400, help="Seconds between polls with --watch.")
    ] = 2,
    max_batch_size: MaxBatchSize = 0,
    extra_config: Annotated[
        typer.FileText | None, typer.Option(help="Text to append to each config.pbtxt.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a model repository serve what the aliases point at.

    A model that cannot be brought up to date stays as it is, and the others are still updated.
    """
    extra = extra_config.read() if extra_config else ""
    if layout == "openvino" and (max_batch_size or extra):
        raise typer.BadParameter("--max-batch-size and --extra-config are for Triton only.")
    targets = _targets_by_name(versions)
    with options.open_client() as client:
        sync_one = partial(client.sync, max_batch_size=max_batch_size, extra_config=extra)
        tasks = {
            name: partial(sync_one, model, ref, repository, layout, name=name)
            for name, (model, ref) in targets.items()
        }
        if watch:
            _watch(tasks, interval, as_json)
        results = {name: _result_or_problem(task) for name, task in tasks.items()}
    print_sync_results(results, as_json)
    if any(isinstance(result, Problem) for result in results.values()):
        raise typer.Exit(ExitStatus.ERROR)


def _split_alias(target: str) -> tuple[str, str]:
    model, alias = options.split_version(target)
    if alias == "latest":
        raise typer.BadParameter(f"Name the alias, as in {model}@production.")
    return model, alias


def _targets_by_name(versions: list[str]) -> dict[str, tuple[str, str]]:
    from onnxgate.domain.base import model_name

    targets: dict[str, tuple[str, str]] = {}
    for text in versions:
        name, _, version = text.rpartition("=")
        model, ref = options.split_version(version)
        if targets.setdefault(model_name(name or model), (model, ref)) != (model, ref):
            raise typer.BadParameter(
                f"Two versions would be served as `{name or model}`. Name one: other={version}."
            )
    return targets


def _watch(tasks: Mapping[str, Callable[[], "Synced"]], interval: float, as_json: bool) -> NoReturn:
    """Print each change and each new error once. It is safe to stop at any moment."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(ExitStatus.SUCCESS))
    last_printed: dict[str, int | str] = {}
    while True:
        for name, task in tasks.items():
            result = _result_or_problem(task)
            state = result.code if isinstance(result, Problem) else result.version
            if last_printed.get(name) != state or (
                not isinstance(result, Problem) and result.changed
            ):
                print_sync_update(name, result, as_json)
            last_printed[name] = state
        time.sleep(interval)


def _result_or_problem(task: Callable[[], "Synced"]) -> "Synced | Problem":
    try:
        return task()
    except Problem as problem:
        return problem
    except OSError as error:
        return os_problem(error)
