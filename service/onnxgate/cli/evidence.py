"""Find out what a file is, and why it is served."""

from pathlib import Path
from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.exit_status import ExitStatus
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_json, print_list
from onnxgate.cli.output.evidence import print_verification
from onnxgate.hashing import file_sha256


def find(
    digest: Annotated[
        str | None, typer.Option(help="A version's digest, or its first eight digits.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A local file that the version has."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="KEY[=VALUE]", help="A tag that it has. Repeatable."),
    ] = None,
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """Find versions of any model by digest, file or tag."""
    wanted: dict[str, str | None] = {tag: None for tag in tags or () if "=" not in tag}
    wanted.update(options.parse_pairs([tag for tag in tags or () if "=" in tag], "--tag"))
    file_digest = file_sha256(file) if file else None
    with options.open_client() as client:
        found = client.find(digest=digest, file_digest=file_digest, tags=wanted, limit=limit)
    print_list(found, {"Model": lambda version: version.model, **columns.VERSIONS}, as_json)


def verify(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A model's file or folder.")],
    public_key: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="KEY",
            help="Check the signed evidence with this PEM file, and ask no server.",
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Accept only this model.")] = None,
    as_json: options.Json = False,
) -> None:
    """Check that files are a published version that is not withdrawn. Exits with 1 if not."""
    with options.open_client() as client:
        result = client.verify(path, public_key=public_key, model=model)
    if as_json:
        print_json(result)
    else:
        print_verification(path, result, offline=public_key is not None)
    if not result.verified:
        raise typer.Exit(ExitStatus.GATE_REFUSED)


def signing_key(
    all_keys: Annotated[bool, typer.Option("--all", help="Print the earlier keys too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print the public key that verifies evidence, in PEM format."""
    with options.open_client() as client:
        if all_keys and as_json:
            print_json(client.signing_keys())
        elif as_json:
            print_json({"public_key": client.signing_key()})
        elif all_keys:
            print("".join(key.public_key for key in client.signing_keys()), end="")
        else:
            print(client.signing_key(), end="")
