import inspect

import httpx

from onnxgate import Client
from onnxgate.client.connection import Connection
from tools import client_reference

PUBLIC_METHODS = {
    name: method
    for name, method in inspect.getmembers(Client, inspect.isfunction)
    if not name.startswith("_")
}


def test_every_public_method_has_a_docstring():
    assert [name for name, method in PUBLIC_METHODS.items() if not method.__doc__] == []


def test_the_reference_has_every_public_method():
    page = client_reference.PAGE.read_text("utf-8")
    assert [name for name in PUBLIC_METHODS if f"### `{name}`" not in page] == []


def test_the_reference_is_current():
    page = client_reference.PAGE.read_text("utf-8")
    assert page == client_reference.render(), "run `python -m tools.client_reference`"


def test_the_example_of_the_reference_publishes(inproc, samples, monkeypatch, capsys):
    example = client_reference.INTRODUCTION.split("```python")[1].split("```")[0]
    samples.model().rename(samples.folder / "model.onnx")
    monkeypatch.chdir(samples.folder)
    monkeypatch.setattr("onnxgate.Client", inproc.client)

    exec(example, {})

    assert capsys.readouterr().out == "1 passed\n"
    assert inproc.client().resolve("ocr", "production").version == 1


def test_an_error_without_text_is_named_by_its_type():
    problem = Connection("http://127.0.0.1", None, 1, None).unreachable(httpx.ReadTimeout(""))
    assert "(ReadTimeout)" in problem.detail
