"""Read and set a model's policy."""

from typing import Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_json, print_list, print_result


def get_policy(
    model: options.ModelArgument,
    revision: Annotated[
        int | None, typer.Option(min=1, help="An earlier revision, from `policy history`.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the policy as YAML."""
    from onnxgate.domain.documents.yaml import dump_yaml

    with options.open_client() as client:
        document = client.policy(model, revision=revision)
    if as_json:
        print_json(document)
    else:
        print(dump_yaml(document), end="")


def set_policy(
    model: options.ModelArgument,
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="A JSON or YAML file, or - for standard input.")
    ],
    as_json: options.Json = False,
) -> None:
    """Replace the policy. If it differs, the model's reports become stale."""
    with options.open_client() as client:
        revision = client.set_policy(model, file.read())
    sentence = f"The policy of {model} is at revision {revision}."
    print_result({"revision": revision}, sentence, as_json)


def list_revisions(model: options.ModelArgument, as_json: options.Json = False) -> None:
    """List the policy's revisions, and what each one changed."""
    with options.open_client() as client:
        revisions = client.policy_revisions(model)
    print_list(revisions, columns.POLICY_REVISIONS, as_json)


def schema() -> None:
    """Print the JSON Schema of policies."""
    from onnxgate.domain.policy import policy_schema

    print_json(policy_schema())
