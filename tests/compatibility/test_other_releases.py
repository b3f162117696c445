"""The released client works with today's server, and today's client with a newer server."""

import inspect
import re
from contextlib import nullcontext
from typing import Literal, get_args, get_origin, get_type_hints

import httpx
import pytest
from pydantic import BaseModel, ValidationError
from typer.testing import CliRunner

from onnxgate import Client
from onnxgate.cli import options
from onnxgate.cli.main import app
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.inspection.findings import DryRun
from onnxgate.domain.reports import CheckResult
from tests.support.released_client import read_everything, released_client, released_package

EXTENSIBLE = Extensible.__metadata__[0]


def closed_sets(annotation, place, seen):
    """Yield where a `Literal` in a type is not `Extensible`."""
    if get_origin(annotation) is Literal:
        yield place
    elif EXTENSIBLE in getattr(annotation, "__metadata__", ()):
        return
    elif arguments := get_args(annotation):
        for argument in arguments:
            yield from closed_sets(argument, place, seen)
    elif inspect.isclass(annotation) and annotation not in seen:
        seen.add(annotation)
        if issubclass(annotation, BaseModel):
            fields = {name: f.rebuild_annotation() for name, f in annotation.model_fields.items()}
        else:
            fields = get_type_hints(annotation, include_extras=True)
        for name, field in fields.items():
            yield from closed_sets(field, f"{annotation.__name__}.{name}", seen)


def test_every_set_of_values_in_an_answer_is_extensible():
    methods = inspect.getmembers(Client, inspect.isfunction)
    results = [inspect.signature(method).return_annotation for _, method in methods]
    seen = set()

    closed = [place for result in [*results, DryRun] for place in closed_sets(result, "", seen)]

    assert closed == []
    assert CheckResult in seen


def test_the_server_still_refuses_a_value_that_it_does_not_know(inproc):
    with pytest.raises(ValidationError):
        CheckResult(name="mine", outcome="maybe", message="")
    assert inproc.http().post("/tokens", json={"name": "x", "role": "owner"}).status_code == 422
    refusal = inproc.http().get("/models", headers={"Onnxgate-API-Version": "two"})
    assert refusal.json()["code"] == "invalid_api_version"


@pytest.mark.slow
def test_the_released_client_pushes_publishes_and_reads(inproc, samples, tmp_path):
    client = released_client(inproc)
    model = samples.model()

    client.push("m", model, goldens=samples.goldens, publish="production")
    client.edit("m", 1, rename={"x": "image"}, publish="production", allow_breaking=True)
    assert client.diff("m", 1, 2).summary == "1 input renamed."
    client.rollback("m", "production")

    read_everything(client)
    assert client.pull("m", "production", tmp_path).read_bytes() == model.read_bytes()
    with pytest.raises(released_package().Problem, match="no_such"):
        client.model("no_such")


class NewerServer(httpx.BaseTransport):
    """Gives each of these fields a value that no release has, and adds a field."""

    FIELDS = rb'"(kind|state|status|latest_status|verdict|outcome|role|decision)": ?"[^"]+"'

    def __init__(self, transport):
        self._transport = transport

    def handle_request(self, request):
        response = self._transport.handle_request(request)
        body = re.sub(self.FIELDS, rb'"\1":"novel","added":1', response.read())
        return httpx.Response(response.status_code, content=body)


@pytest.mark.slow
def test_commands_show_a_newer_servers_values_and_take_none_for_success(
    inproc, samples, monkeypatch
):
    client = inproc.client("root", "admin")
    job = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    client.edit("m", 1, rename={"x": "image"})
    client.http._transport = NewerServer(client.http._transport)
    monkeypatch.setattr(options, "open_client", lambda: nullcontext(client))
    statuses = {
        "models": 0,
        "jobs": 0,
        "history m": 0,
        "history m@production": 0,
        "show m:1": 0,
        "diff m:1 m:2": 0,
        "token list": 0,
        f"wait {job.id}": 3,
        "edit m:1 --rename x=z --dry-run": 3,
    }

    for command, status in statuses.items():
        for flags in ([], ["--json"]):
            result = CliRunner().invoke(app, [*command.split(), *flags], catch_exceptions=False)
            assert (command, result.exit_code) == (command, status)
            assert "novel" in result.output
