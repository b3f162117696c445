"""What a release offered, every later one offers.

`surface.txt` only grows. To pin what you have added, run:

    python -m tests.compatibility.test_public_surface
"""

import inspect
import tempfile
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

from onnxgate.cli.main import app
from onnxgate.registry import Registry
from onnxgate.server.app import create_app
from onnxgate.settings import PREFIX, Settings
from tests.compatibility.public_names import public_names

PINNED = Path(__file__).with_name("surface.txt")
PYTHON_MODULES = ["onnxgate", "onnxgate.checks", "onnxgate_workers.local"]


def http_surface(flask):
    for rule in flask.url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield f"route {method} {rule.rule}"
    spec = flask.spec
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            for parameter in operation["parameters"]:
                if parameter["in"] != "path":
                    yield f"parameter {method.upper()} {path} {parameter['name']}"
    for name, schema in spec["components"]["schemas"].items():
        yield from (f"field {name}.{field}" for field in schema.get("properties", ()))


def command_surface(command, words):
    yield f"command {words}"
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield from (f"argument {words} {index} {p.name}" for index, p in enumerate(arguments))
    for option in (p for p in command.params if p not in arguments):
        yield from (f"flag {words} {flag}" for flag in option.opts)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_surface(subcommand, f"{words} {name}")


def python_surface(name, thing):
    yield f"python {name}"
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield from (f"python {name}.{field}" for field in thing.model_fields)
    elif inspect.isclass(thing):
        yield from (f"python {name}.{field}" for field in getattr(thing, "__annotations__", ()))
        for member, function in inspect.getmembers(thing, inspect.isfunction):
            if member == "__init__" or not member.startswith("_"):
                yield from python_surface(f"{name}.{member}", function)
    elif inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        marks = [
            (f"{index}:" if p.kind != p.KEYWORD_ONLY else "") + p.name
            for index, p in enumerate(parameters)
        ]
        yield from (f"python {name}({mark})" for mark in marks if mark != "0:self")


def surface(flask):
    lines = {*http_surface(flask), *command_surface(get_command(app), "onnxgate")}
    lines |= {f"setting {PREFIX}{name.upper()}" for name in Settings.model_fields}
    for module in map(import_module, PYTHON_MODULES):
        for name in module.__all__:
            lines.update(python_surface(f"{module.__name__}.{name}", getattr(module, name)))
    lines.update(public_names())
    return lines


def test_nothing_that_was_public_is_gone(desk):
    assert set(PINNED.read_text().splitlines()) - surface(desk.app) == set()


def test_all_that_is_public_is_pinned(desk):
    assert surface(desk.app) - set(PINNED.read_text().splitlines()) == set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        present = surface(create_app(Registry(Settings(data_dir=folder))))
    PINNED.write_text("\n".join(sorted(present | set(PINNED.read_text().splitlines()))) + "\n")
