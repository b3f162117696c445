"""Take published versions into service, and bring models over from MLflow."""

import json
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from onnxgate.cli import options
from onnxgate.cli.outcomes import Exit
from onnxgate.cli.output import answer, complain, print_json, say
from onnxgate.domain.errors import Problem

if TYPE_CHECKING:
    from onnxgate.client.serving import Synced

commands = typer.Typer()

LayoutOption = Annotated[
    Literal["triton", "kserve", "openvino"], typer.Option(help="The serving system.")
]
MaxBatchSize = Annotated[
    int, typer.Option(min=0, help="Let Triton join requests along the first dimension, up to this.")
]
#: The worst outcome decides.
_IMPORT_EXITS = {
    "failed": Exit.OTHER,
    "refused": Exit.GATE_SAID_NO,
    "waiting": Exit.AWAITING_APPROVAL,
}


@commands.command()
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
    with options.connected() as client:
        view = client.published(*options.split_version(version))
        target = output or Path(f"{view.model}-{view.version}-{layout}.tar.gz")
        client.bundle(
            view.model, view.version, target, layout, name=name, max_batch_size=max_batch_size
        )
    sentence = f"Wrote {view.model}:{view.version} to {target}."
    answer(view.model_dump(mode="json") | {"path": str(target)}, sentence, as_json)


@commands.command()
def sync(
    repository: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    versions: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]VERSION...", help="ocr@production, or canary=ocr@staging."),
    ],
    layout: LayoutOption = "triton",
    watch: Annotated[bool, typer.Option("--watch", help="Go on until stopped.")] = False,
    interval: Annotated[
        float, typer.Option(min=0.1, max=86_400, help="Seconds between looks with --watch.")
    ] = 2,
    max_batch_size: MaxBatchSize = 0,
    extra_config: Annotated[
        typer.FileText | None, typer.Option(help="Text to append to each config.pbtxt.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Keep a serving system's model repository equal to the aliases.

    A model that cannot be brought up to date stays as it is, and the others go on.
    """
    extra = extra_config.read() if extra_config else ""
    if layout == "openvino" and (max_batch_size or extra):
        raise typer.BadParameter("--max-batch-size and --extra-config are for Triton only.")
    targets = _by_name(versions)
    with options.connected() as client:
        one = partial(client.sync, max_batch_size=max_batch_size, extra_config=extra)
        tasks = {
            name: partial(one, model, ref, repository, layout, name=name)
            for name, (model, ref) in targets.items()
        }
        if watch:
            _watch(tasks, interval, as_json)
        results = {name: _attempt(task) for name, task in tasks.items()}
    if as_json:
        print_json({"items": [_as_item(*pair) for pair in results.items()], "next_cursor": None})
    else:
        for name, result in results.items():
            _tell(name, result)
    if any(isinstance(result, Problem) for result in results.values()):
        raise typer.Exit(Exit.OTHER)


@commands.command("import-mlflow")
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
    """Bring ONNX models over from MLflow, with their versions, tags and descriptions.

    Aliases move only through the gate, which needs --goldens. It is safe to run again. MODEL is
    MLflow's name. MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD, sign in.
    """
    from onnxgate.client import mlflow_import

    cases = _goldens_by_model(goldens or [], model or [])
    names = options.pairs(name, "--name", at_last=True)
    entries = []
    with options.connected() as client:
        for entry in mlflow_import.import_mlflow(
            client, uri, only=model or (), names=names, goldens=cases
        ):
            entries.append(entry)
            if not as_json:
                target = f" -> {entry.target}" if entry.target else ""
                say(f"{entry.outcome:<9}  {entry.source}{target}  {entry.detail}".rstrip())
    counts: Counter[str] = Counter(entry.outcome for entry in entries)
    if as_json:
        print_json(entries)
    else:
        say(f"{', '.join(f'{n} {what}' for what, n in counts.items()) or 'MLflow has no models'}.")
    raise typer.Exit(next((code for what, code in _IMPORT_EXITS.items() if counts[what]), 0))


def _goldens_by_model(texts: list[str], models: list[str]) -> dict[str, str]:
    from onnxgate.domain.goldens import GENERATE

    if len(models) == len(texts) == 1 and not texts[0].startswith(f"{models[0]}="):
        cases = {models[0]: texts[0]}
    else:
        cases = options.pairs(texts, "--goldens")
    for path in cases.values():
        if path != GENERATE and not (path and Path(path).exists()):
            raise typer.BadParameter(f"There is no file `{path}`.", param_hint="--goldens")
    return cases


def _by_name(versions: list[str]) -> dict[str, tuple[str, str]]:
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
    """Tells each change and each new trouble once. A stop at any moment is safe."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(Exit.DONE))
    told: dict[str, int | str] = {}
    while True:
        for name, task in tasks.items():
            result = _attempt(task)
            state = result.code if isinstance(result, Problem) else result.version
            if told.get(name) != state or (not isinstance(result, Problem) and result.changed):
                if as_json:
                    print(json.dumps(_as_item(name, result)))
                else:
                    _tell(name, result)
                sys.stdout.flush()
            told[name] = state
        time.sleep(interval)


def _attempt(task: Callable[[], "Synced"]) -> "Synced | Problem":
    try:
        return task()
    except Problem as problem:
        return problem
    except OSError as error:
        return Problem("os_error", str(error))


def _as_item(name: str, result: "Synced | Problem") -> dict[str, object]:
    if isinstance(result, Problem):
        return {"name": name, "error": {"code": result.code, "detail": result.detail}}
    return {"name": name, **result.model_dump(mode="json"), "error": None}


def _tell(name: str, result: "Synced | Problem") -> None:
    if isinstance(result, Problem):
        complain(f"Error: {name} stays as it is. {result.detail}")
    else:
        verb = "now serves" if result.changed else "serves"
        say(f"{result.path} {verb} {result.model}:{result.version}.")
