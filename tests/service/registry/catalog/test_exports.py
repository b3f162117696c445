"""An export can be downloaded only with a current proof."""

import json
import zipfile
from contextlib import closing
from importlib.metadata import version

import pytest

from onnxgate import Problem
from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.support.in_process import InProcessRegistry
from tests.support.models import FEED, WEIGHT
from tests.support.real_models import REAL_MODELS
from tests.workers.engine.pytorch.models import export

ZIP = "/models/m/versions/1/exports/pytorch.zip"


def test_a_renamed_version_is_exported_and_downloadable_until_its_policy_changes(
    client, cli, name, samples, tmp_path
):
    silero = REAL_MODELS["silero"]
    goldens = samples.npz(**silero.feed())
    client.push(name, silero.path(), goldens=goldens, rename={"sr": "rate"}, publish="production")
    ran = cli("export", f"{name}@production", "--format", "pytorch", cwd=tmp_path)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    saved = tmp_path / f"{name}-2-pytorch.zip"
    assert zipfile.ZipFile(saved).namelist() == ["model.py", "model.safetensors"]
    # This process has another hash seed than the worker's child.
    assert saved.read_bytes() == export(client.pull(name, 2, tmp_path), tmp_path).read_bytes()
    report = client.export_report(name, "production")
    assert (report.verdict, report.runtime["torch"]) == ("passed", version("torch"))
    assert len(client.reports(name, 2)) == 1

    client.set_policy(name, {"tolerances": {"*": {"rtol": 0}}})
    with pytest.raises(Problem, match="is stale: the policy changed"):
        client.pull_export(name, 2, saved)


def test_the_command_saves_nothing_and_exits_1_if_the_proof_fails(
    client, cli, name, samples, tmp_path
):
    client.push(name, samples.model(), goldens=samples.npz(x=FEED, y=FEED @ WEIGHT + 1))
    ran = cli("export", f"{name}:1", "--format", "pytorch", "--json", cwd=tmp_path)

    assert (ran.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "`y` differs" in json.loads(ran.stdout)["result"]["export"]["checks"][0]["message"]
    with pytest.raises(Problem, match="did not pass its proof"):
        client.pull_export(name, 1, tmp_path / "m.zip")


def test_no_goldens_means_no_export(inproc_each_db, samples):
    client = inproc_each_db.client()
    client.push("m", samples.model())
    assert client.export("m", 1).verdict == "failed"
    problem = client.http.get(ZIP).json()
    assert (problem["status"], "no golden set" in problem["detail"]) == (409, True)


def test_without_torch_the_job_fails_with_the_install_command(samples, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        closing(Sandbox(Settings())) as sandbox,
        InProcessRegistry(tmp_path / "data", sandbox) as inproc,
    ):
        client = inproc.client()
        assert client.push("m", samples.model(), goldens=samples.goldens).verdict == "passed"
        job = client.export("m", 1)
        assert (job.state, job.error.code) == ("failed", "torch_missing")
        assert 'pip install ".[torch]"' in job.error.detail
        assert client.http.get(ZIP).status_code == 404
