"""Inspect and compare models, in the registry or in local files."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus
from onnxgate.cli.output.console import print_json
from onnxgate.domain.errors import Problem

if TYPE_CHECKING:
    from onnxgate.client import Client
    from onnxgate.domain.inspection.changes import Diff
    from onnxgate.domain.inspection.findings import Advice, Inspection
    from onnxgate.domain.targets import TargetProfile


def inspect(
    subject: Annotated[
        str, typer.Argument(metavar="FILE|VERSION", help=options.FILE_OR_VERSION_HELP)
    ],
    nodes: Annotated[bool, typer.Option("--nodes", help="List the nodes.")] = False,
    values: Annotated[
        bool, typer.Option("--values", help="List the values, with producers and consumers.")
    ] = False,
    initializers: Annotated[
        bool, typer.Option("--initializers", help="List the initializers.")
    ] = False,
    search: Annotated[
        str,
        typer.Option(metavar="TEXT", help="List only items with this text in a name or operator."),
    ] = "",
    limit: Annotated[
        int | None, typer.Option(min=1, help="Show at most this many items per list.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Check against a target such as tensorrt, triton or onnxruntime-1.20, or "
            "against your own profile.",
        ),
    ] = None,
    graph: options.Graph = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's interface, operators and weights, with advice."""
    from onnxgate.cli.output.inspection import print_inspection

    flags = {"nodes": nodes, "values": values, "initializers": initializers}
    lists = [name for name in flags if flags[name]] or (list(flags) if search or limit else [])
    limit = limit if lists or as_json else 1
    profile = None if target is None else _load_profile(target)
    if options.is_file_argument(subject):
        from onnxgate_workers import local

        options.only_for("a version", graph=graph)
        result = local.inspect(subject, search=search, limit=limit, target=profile)
    else:
        result = _inspect_version(subject, graph, search, limit, profile)
    if as_json:
        print_json(result)
    else:
        print_inspection(result, lists)
    if result.target and result.target.outcome == "fail":
        raise typer.Exit(ExitStatus.GATE_REFUSED)


def diff(
    first: Annotated[str, typer.Argument(metavar="FIRST", help=options.FILE_OR_VERSION_HELP)],
    second: Annotated[
        str, typer.Argument(metavar="SECOND", help="A file or a version, like FIRST.")
    ],
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help="Show at most this many changes per part. [default: 20; JSON: all]"
        ),
    ] = None,
    graph: options.Graph = None,
    as_json: options.Json = False,
) -> None:
    """Show the differences between two models. A rename shows as a rename."""
    from onnxgate.cli.output.inspection import SHOWN_CHANGES, print_diff
    from onnxgate.domain.inspection.changes import MAX_LIMIT

    result = _diff(first, second, graph, limit or (MAX_LIMIT if as_json else SHOWN_CHANGES))
    if as_json:
        print_json(result)
    else:
        print_diff(result, limit or SHOWN_CHANGES)


def _load_profile(target: str) -> "TargetProfile":
    from onnxgate.domain.documents.parsing import parse_document
    from onnxgate.domain.documents.validation import validate
    from onnxgate.domain.targets import TargetProfile, built_in_profiles, profile_of

    if target not in built_in_profiles() and Path(target).is_file():
        what = f"the profile {target}"
        return validate(TargetProfile, parse_document(Path(target).read_bytes(), what), what)
    try:
        return profile_of(target)
    except Problem as problem:
        raise typer.BadParameter(problem.detail, param_hint="--target") from None


def _inspect_version(
    version: str, name: str | None, search: str, limit: int | None, target: "TargetProfile | None"
) -> "Inspection":
    from onnxgate.domain.inspection.findings import Inspection, target_check

    model, ref = options.split_version(version)
    with options.open_client() as client:
        number = client.version(model, ref).version
        graph = client.graph(model, number, graph=name, search=search, limit=limit)
        advice = _advice(client, model, number, name)
    check = None if target is None else target_check(target, graph.needs)
    return Inspection(**dict(graph), advice=advice, target=check)


def _advice(client: "Client", model: str, number: int, graph: str | None) -> "list[Advice]":
    """The advice in the newest report, if there is one yet."""
    from onnxgate.domain.inspection.findings import Advice

    return [
        Advice.model_validate(item)
        for report in client.reports(model, number, limit=1)
        for check in report.checks
        if check.name == "advice" and check.graph in (None, graph)
        for item in check.details.get("items", ())
    ]


def _diff(first: str, second: str, graph: str | None, limit: int) -> "Diff":
    if not (options.is_file_argument(first) or options.is_file_argument(second)):
        (model, ref), (other_model, other) = map(options.split_version, (first, second))
        with options.open_client() as client:
            return client.diff(model, ref, other, other_model=other_model, graph=graph, limit=limit)
    from onnxgate_workers import local

    with TemporaryDirectory(prefix="onnxgate-") as folder:
        return local.diff(
            options.as_file(first, folder, graph),
            options.as_file(second, folder, graph),
            limit=limit,
        )
