"""Look inside a model, in the registry or in a local file."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import Exit
from onnxgate.cli.output import print_json
from onnxgate.domain.errors import Problem

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.inspection.changes import Diff
    from onnxgate.domain.inspection.findings import Advice, Inspection
    from onnxgate.domain.targets import TargetProfile

commands = typer.Typer()

SUBJECT_HELP = "A local ONNX file, or a version such as ocr:2 or ocr@production."


def names_a_file(subject: str) -> bool:
    """Also one that is missing, if no version is written so."""
    return "/" in subject or subject.lower().endswith(".onnx") or Path(subject).is_file()


@commands.command()
def inspect(
    subject: Annotated[str, typer.Argument(metavar="FILE|VERSION", help=SUBJECT_HELP)],
    nodes: Annotated[bool, typer.Option("--nodes", help="List the nodes.")] = False,
    values: Annotated[
        bool, typer.Option("--values", help="List the values, with producers and consumers.")
    ] = False,
    initializers: Annotated[
        bool, typer.Option("--initializers", help="List the initializers.")
    ] = False,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="List what has this in a name or an operator.")
    ] = "",
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many of each list.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Check against tensorrt, triton, onnxruntime-1.20 or the like, or your profile.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's interface, operators and weights, with advice."""
    from onnxgate.cli.structures import show_inspection

    asked = {"nodes": nodes, "values": values, "initializers": initializers}
    lists = [name for name in asked if asked[name]] or (list(asked) if search or limit else [])
    limit = limit if lists or as_json else 1
    profile = None if target is None else _profile(target)
    if names_a_file(subject):
        from onnxgate_workers import local

        found = local.inspect(subject, search=search, limit=limit, target=profile)
    else:
        found = _inspect_version(subject, search, limit, profile)
    if as_json:
        print_json(found)
    else:
        show_inspection(found, lists)
    if found.target and found.target.outcome == "fail":
        raise typer.Exit(Exit.GATE_SAID_NO)


@commands.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="FIRST", help=SUBJECT_HELP)],
    second: Annotated[str, typer.Argument(metavar="SECOND", help="Likewise.")],
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help="At most this many changes of each part. [default: 20; JSON: all]"
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what differs from one model to another. A rename shows as a rename."""
    from onnxgate.cli.structures import SHOWN_CHANGES, show_diff
    from onnxgate.domain.inspection.changes import LARGEST_LIMIT

    found = _diff(first, second, limit or (LARGEST_LIMIT if as_json else SHOWN_CHANGES))
    if as_json:
        print_json(found)
    else:
        show_diff(found, limit or SHOWN_CHANGES)


def _profile(target: str) -> "TargetProfile":
    from onnxgate.domain.documents import parse_document, validate
    from onnxgate.domain.targets import TargetProfile, built_in_profiles, profile_of

    if target not in built_in_profiles() and Path(target).is_file():
        what = f"the profile {target}"
        return validate(TargetProfile, parse_document(Path(target).read_bytes(), what), what)
    try:
        return profile_of(target)
    except Problem as problem:
        raise typer.BadParameter(problem.detail, param_hint="--target") from None


def _inspect_version(
    version: str, search: str, limit: int | None, target: "TargetProfile | None"
) -> "Inspection":
    from onnxgate.domain.inspection.findings import Inspection, target_check

    model, ref = options.split_version(version)
    with options.connected() as client:
        number = client.version(model, ref).version
        graph = client.graph(model, number, search=search, limit=limit)
        advice = _advice(client, model, number)
    suitability = None if target is None else target_check(target, graph.needs)
    return Inspection(**dict(graph), advice=advice, target=suitability)


def _advice(client: "Client", model: str, number: int) -> "list[Advice]":
    """That of the newest report, if there is one yet."""
    from onnxgate.domain.inspection.findings import Advice

    return [
        Advice.model_validate(item)
        for report in client.reports(model, number, limit=1)
        for check in report.checks
        if check.name == "advice"
        for item in check.details.get("items", ())
    ]


def _diff(first: str, second: str, limit: int) -> "Diff":
    if not (names_a_file(first) or names_a_file(second)):
        (model, ref), (other_model, other) = map(options.split_version, (first, second))
        with options.connected() as client:
            return client.diff(model, ref, other, other_model=other_model, limit=limit)
    from onnxgate_workers import local

    with TemporaryDirectory(prefix="onnxgate-") as folder:
        return local.diff(_as_file(first, folder), _as_file(second, folder), limit=limit)


def _as_file(subject: str, folder: str) -> Path:
    if names_a_file(subject):
        return Path(subject)
    with options.connected() as client:
        return client.pull(*options.split_version(subject), folder)
