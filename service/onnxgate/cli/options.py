"""Arguments and options that several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from onnxgate.client import Client

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL")]
VersionArgument = Annotated[
    str, typer.Argument(metavar="VERSION", help="ocr:2, ocr@production, or ocr for the latest.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, help="Show at most this many.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Print the job, and don't wait for it.")]
Publish = Annotated[
    str | None, typer.Option(metavar="ALIAS", help="Publish the result here if it passes.")
]
AllowBreaking = Annotated[
    bool, typer.Option("--allow-breaking", help="Publish even if present callers would break.")
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--rename", metavar="OLD=NEW", help="Rename an input or output. Repeatable."),
]
Standardize = Annotated[
    bool,
    typer.Option("--standardize", help="Rename to the contract, or to input_N and output_N."),
]
Recipe = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A JSON or YAML list of steps.")
]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="Repeatable.")]
Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", metavar="NAME=NUMBER", help="For the policy's floors. Repeatable."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="The data folder. [default: ./onnxgate-data]"),
]


@contextmanager
def connected() -> Iterator["Client"]:
    """A client, with progress bars if a person is watching."""
    from onnxgate.cli.progress import progress_bars
    from onnxgate.client import Client

    with progress_bars() as progress, Client(progress=progress) as client:
        yield client


def split_version(text: str) -> tuple[str, str]:
    """`ocr:2` and `ocr@production` as (model, ref)."""
    if (match := re.fullmatch(r"([^:@]+)(?:[:@]([^:@]+))?", text)) is None:
        raise typer.BadParameter(f"`{text}` is not a version such as ocr:2 or ocr@production.")
    return match[1], match[2] or "latest"


def pairs(texts: list[str] | None, option: str, *, at_last: bool = False) -> dict[str, str]:
    """KEY=VALUE options as a mapping. `at_last` lets the key hold `=`, and not the value."""
    mapping: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = text.rpartition("=") if at_last else text.partition("=")
        if not (equals and key) or (at_last and not value):
            raise typer.BadParameter(f"`{text}` needs an `=` between two names.", param_hint=option)
        if mapping.setdefault(key, value) != value:
            raise typer.BadParameter(f"`{key}` is given twice.", param_hint=option)
    return mapping


def renames(texts: list[str] | None) -> dict[str, str]:
    return pairs(texts, "--rename", at_last=True)


def numbers(texts: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in pairs(texts, "--metric").items()}
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--metric") from None


def read_recipe(path: Path | None) -> list[dict[str, Any]] | None:
    """A list of steps, bare or under the key `steps`."""
    if path is None:
        return None
    from onnxgate.domain.documents import parse_document, validate
    from onnxgate.domain.policy import OnUpload
    from onnxgate.domain.recipes import steps_as_written

    document = parse_document(path.read_bytes(), str(path))
    wrapped = isinstance(document, dict) and document.keys() == {"steps"}
    recipe = validate(OnUpload, document if wrapped else {"steps": document}, f"the recipe {path}")
    return steps_as_written(recipe.steps)
