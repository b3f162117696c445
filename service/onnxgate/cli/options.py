"""Arguments and options that several commands share, and how they are parsed."""

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from onnxgate.client import Client

VERSION_HELP = "ocr:2, ocr@production, or ocr for the latest."
FILE_OR_VERSION_HELP = "A local ONNX file, or a version such as ocr:2 or ocr@production."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL")]
OptionalModelArgument = Annotated[str | None, typer.Argument(metavar="[MODEL]")]
JobArgument = Annotated[str, typer.Argument(metavar="JOB")]
VersionArgument = Annotated[str, typer.Argument(metavar="VERSION", help=VERSION_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, help="Show at most this many.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Print the job, and don't wait for it.")]
Publish = Annotated[
    str | None, typer.Option(metavar="ALIAS", help="Point this alias at the result if it passes.")
]
AllowBreaking = Annotated[
    bool, typer.Option("--allow-breaking", help="Publish even if current callers would break.")
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--rename", metavar="OLD=NEW", help="Rename an input or output. Repeatable."),
]
Standardize = Annotated[
    bool,
    typer.Option(
        "--standardize",
        help="Rename inputs and outputs to the policy's contract, or to input_N and output_N.",
    ),
]
Graph = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of several graphs: the one with this file stem.")
]
Recipe = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A JSON or YAML list of steps.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="Set a tag. Repeatable.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric", metavar="NAME=NUMBER", help="For the policy's min_metrics. Repeatable."
    ),
]
JUnit = Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as JUnit XML.")]
Markdown = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write the report as Markdown.")
]
DataDir = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="The data folder. [default: ./onnxgate-data]"),
]


@contextmanager
def open_client() -> Iterator["Client"]:
    """A client, with progress bars if standard error is a terminal."""
    _load_client()
    from onnxgate.cli.output.progress import progress_bars
    from onnxgate.client import Client

    with progress_bars() as progress, Client(progress=progress) as client:
        yield client


@cache
def _load_client() -> None:
    """Most of a command's time is this import, so it leaves out what it can."""
    # httpx would import its own command line, with click, rich and pygments. It does without.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.disable()  # a collection finds little among new modules
    import_module("onnxgate.client")
    gc.freeze()
    gc.enable()


def split_version(text: str) -> tuple[str, str]:
    """`ocr:2` and `ocr@production` as (model, ref)."""
    if (match := re.fullmatch(r"([^:@]+)(?:[:@]([^:@]+))?", text)) is None:
        raise typer.BadParameter(f"`{text}` is not a version such as ocr:2 or ocr@production.")
    return match[1], match[2] or "latest"


def is_file_argument(text: str) -> bool:
    """Whether `text` means a file and not a version. The file need not exist."""
    return "/" in text or text.lower().endswith(".onnx") or Path(text).is_file()


def as_file(file_or_version: str, folder: str, graph: str | None = None) -> Path:
    """The file, or else the version downloaded into a folder."""
    if is_file_argument(file_or_version):
        return Path(file_or_version)
    with open_client() as client:
        version = client.version(*split_version(file_or_version))
        path = version.graph_path(graph)
        client.pull(version.model, version.version, folder)
        return Path(folder, path)


def only_for(what: str, **flags: object) -> None:
    """Refuse any of these flags that is set."""
    for name, value in flags.items():
        if value:
            flag = f"--{name.replace('_', '-')}"
            raise typer.BadParameter(f"It applies only to {what}.", param_hint=flag)


def parse_pairs(
    texts: list[str] | None, option: str, *, split_at_last: bool = False
) -> dict[str, str]:
    """KEY=VALUE options as a mapping. With `split_at_last`, only the key may contain `=`."""
    mapping: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = text.rpartition("=") if split_at_last else text.partition("=")
        if not (equals and key) or (split_at_last and not value):
            raise typer.BadParameter(f"`{text}` needs an `=` between two names.", param_hint=option)
        if mapping.setdefault(key, value) != value:
            raise typer.BadParameter(f"`{key}` is given twice.", param_hint=option)
    return mapping


def parse_renames(texts: list[str] | None) -> dict[str, str]:
    return parse_pairs(texts, "--rename", split_at_last=True)


def parse_metrics(texts: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in parse_pairs(texts, "--metric").items()}
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--metric") from None


def read_recipe(path: Path | None) -> list[dict[str, Any]] | None:
    """A list of steps, bare or under the key `steps`."""
    if path is None:
        return None
    from onnxgate.domain.documents.parsing import parse_document
    from onnxgate.domain.documents.validation import validate
    from onnxgate.domain.policy import OnUpload
    from onnxgate.domain.recipes import steps_as_written

    document = parse_document(path.read_bytes(), str(path))
    wrapped = isinstance(document, dict) and document.keys() == {"steps"}
    recipe = validate(OnUpload, document if wrapped else {"steps": document}, f"the recipe {path}")
    return steps_as_written(recipe.steps)
