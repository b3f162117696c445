"""Import from a real MLflow server, filled by the real client."""

import json

import numpy as np
import pytest

from onnxgate import Problem
from onnxgate.client import mlflow_source
from onnxgate.client.mlflow_import import import_mlflow
from tests.support.models import FEED, Samples
from tests.support.peers import MlflowServer
from tests.support.serving import EXPECTED, heavy, publish

SIGNS = "Street signs' reader"
LOCAL = "Street-signs-reader"
FILL = """
import mlflow, onnx
mlflow.set_tracking_uri(url)
mlflow.set_registry_uri(url)
try:
    client = mlflow.MlflowClient()

    def add(name, file, external=False):
        with mlflow.start_run():
            mlflow.onnx.log_model(
                onnx.load(file), name="model", registered_model_name=name, pip_requirements=[],
                save_as_external_data=external,
            )

    add(signs, good, external=True)
    with mlflow.start_run():
        mlflow.pyfunc.log_model(
            name="model", loader_module="json", registered_model_name=signs, pip_requirements=[]
        )
    add(signs, drifted)
    add(signs, drifted)
    client.update_registered_model(signs, "Reads signs.")
    client.set_registered_model_tag(signs, "team", "vision")
    client.update_model_version(signs, 1, "The first.")
    client.set_model_version_tag(signs, 1, "data", "2026")
    client.set_model_version_tag(signs, 1, "k" * 200, "too long a key")
    for alias, number in {"champion": 1, "python": 2, "challenger": 3}.items():
        client.set_registered_model_alias(signs, alias, number)

    add("staged", small)
    client.transition_model_version_stage("staged", 1, "Production")
    client.create_registered_model("empty")
    client.create_registered_model("bare")
    with mlflow.start_run() as run:
        mlflow.log_text("notes", "folder/notes.txt")
    client.create_model_version("bare", run.info.artifact_uri + "/folder", run.info.run_id)
finally:
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
"""


@pytest.fixture(scope="module")
def source(peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow-server")
    samples = Samples(folder)
    files = {"good": heavy(folder), "drifted": samples.model(scale=2), "small": samples.model()}
    with MlflowServer(folder) as server:
        peer(FILL, url=server.url, signs=SIGNS, **files)
        yield server.url


def run_import(client, source, *only, names=None, goldens=None):
    entries = import_mlflow(client, source, only=only, names=names or {}, goldens=goldens or {})
    return {entry.source: entry for entry in entries}


def outcomes(entries):
    return {source: (entry.outcome, entry.target) for source, entry in entries.items()}


def test_models_are_imported_and_aliases_move_only_through_the_gate(
    source, inproc, samples, monkeypatch
):
    monkeypatch.setattr(mlflow_source, "_PAGE_SIZE", 2)
    client = inproc.client()
    entries = run_import(client, source, goldens={SIGNS: str(samples.goldens)})
    assert outcomes(entries) == {
        f"{SIGNS}:1": ("imported", f"{LOCAL}:1"),
        f"{SIGNS}:2": ("skipped", None),
        f"{SIGNS}:3": ("imported", f"{LOCAL}:2"),
        f"{SIGNS}:4": ("imported", f"{LOCAL}:2"),
        f"{SIGNS} goldens": ("imported", f"{LOCAL}:1"),
        f"{SIGNS}@champion": ("published", f"{LOCAL}:1"),
        f"{SIGNS}@challenger": ("refused", f"{LOCAL}:2"),
        f"{SIGNS}@python": ("skipped", None),
        "staged:1": ("imported", "staged:1"),
        "staged@production": ("refused", "staged:1"),
        "empty": ("skipped", None),
        "bare:1": ("skipped", None),
    }
    for label, words in {
        f"{SIGNS}:1": "Left out",
        f"{SIGNS}:2": "`python_function`",
        f"{SIGNS}:3": "changes from 3 to 2",
        f"{SIGNS}@challenger": "regression",
        "staged@production": "--goldens",
    }.items():
        assert words in entries[label].detail

    model, version = client.model(LOCAL), client.version(LOCAL, 1)
    assert (model.description, model.tags) == ("Reads signs.", {"team": "vision"})
    assert model.aliases == {"champion": 1}
    assert (version.description, version.tags["data"]) == ("The first.", "2026")
    assert len(version.files) == 2
    [y] = client.session(LOCAL, "champion").run(None, {"x": FEED})
    np.testing.assert_allclose(y, EXPECTED)

    before = client.events()
    again = run_import(client, source, goldens={SIGNS: str(samples.goldens)})
    assert not {entry.outcome for entry in again.values()} & {"imported", "published", "failed"}
    assert client.events() == before


def test_a_later_run_publishes_with_goldens_and_undoes_nothing(source, inproc, samples):
    client = inproc.client()
    run_import(client, source, "staged")
    entries = run_import(client, source, "staged", goldens={"staged": str(samples.goldens)})
    assert entries["staged@production"].outcome == "published"

    publish(client, "staged", samples.model(), samples)
    assert run_import(client, source, "staged")["staged@production"].outcome == "skipped"
    assert client.model("staged").aliases == {"production": 2}


def test_a_model_of_the_same_name_is_left_alone(source, inproc, samples):
    client = inproc.client()
    publish(client, "staged", samples.model(), samples)
    assert "--name" in run_import(client, source, "staged")["staged"].detail
    assert len(client.history("staged")) == 1
    assert (
        run_import(client, source, "staged", names={"staged": "old"})["staged:1"].target == "old:1"
    )


def test_the_command_reports_and_exits_by_the_gate(source, cli, client, name):
    command = ["import-mlflow", source, "--model", "staged", "--name", f"staged={name}"]
    refused = cli(*command)
    assert refused.returncode == 1
    assert refused.stdout.splitlines()[-1] == "1 imported, 1 refused."

    done = cli(*command, "--goldens", "generate", "--json")
    assert done.returncode == 0, done.stdout
    items = json.loads(done.stdout)["items"]
    assert [item["outcome"] for item in items] == ["present", "imported", "published"]
    assert client.model(name).aliases == {"production": 1}


def test_a_wrong_source_or_name_is_explained(source, client, proxy):
    with pytest.raises(Problem, match="Did you mean `staged`"):
        run_import(client, source, "stagd")
    with pytest.raises(Problem, match="start `mlflow server`"):
        run_import(client, "sqlite:///mlflow.db")
    proxy.total = 0
    with pytest.raises(Problem, match="Cannot read from MLflow") as caught:
        run_import(client, proxy.url.replace("//", "//user:hidden@"))
    assert "hidden" not in caught.value.detail
