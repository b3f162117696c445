"""The distribution `onnxgate-client`, which `deploy/client` builds from the same source."""

import json
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import numpy as np
import pytest

from tests.support import ROOT
from tests.support.models import FEED, WEIGHT
from tests.support.servers import environment, tool

SERVER_PACKAGES = {"onnx", "flask", "celery", "sqlalchemy", "onnxgate"}
OPEN_A_SESSION = """
import json, os, sys
from onnxgate import Client
session = Client().session(sys.argv[1], "production")
import numpy, onnxruntime
[y] = session.run(None, {"image": numpy.load(sys.argv[2])["x"]})
print(json.dumps([onnxruntime.__version__, os.environ["ORT_DISABLE_TELEMETRY"], y.tolist()]))
"""
IMPORT_EVERY_MODULE = """
import importlib, pkgutil, onnxgate
for module in pkgutil.walk_packages(onnxgate.__path__, "onnxgate."):
    importlib.import_module(module.name)
"""


def run(*command, status=0, cwd=None, **settings):
    env = environment(**settings)
    for name in ("PYTHONPATH", "ORT_DISABLE_TELEMETRY"):
        env.pop(name, None)
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A virtual environment, such as a serving image has."""

    def __init__(self, folder):
        self.folder = folder
        self.python, self.onnxgate = folder / "bin/python", folder / "bin/onnxgate"
        run(tool("uv"), "venv", "--python", sys.executable, folder)

    def pip(self, *arguments):
        return run(tool("uv"), "pip", *arguments, "--python", self.python, cwd=self.folder)

    def packages(self):
        listed = json.loads(self.pip("list", "--format", "json"))
        return {package["name"]: package["version"] for package in listed}


@pytest.fixture
def git_url(tmp_path):
    """A repository of the source as it is now, whether or not that is committed."""
    clone = tmp_path / "clone"
    for part in ("deploy/client", "service"):
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    git = [tool("git"), "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Source"]):
        run(*git, *command)
    return f"git+{clone.as_uri()}#subdirectory=deploy/client"


def test_it_installs_beside_an_older_onnxruntime_and_serves(
    git_url, server, name, samples, tmp_path
):
    image = Environment(tmp_path / "image")
    image.pip("install", "onnxruntime==1.22.*")
    before = image.packages()

    image.pip("install", f"onnxgate-client @ {git_url}")

    installed = image.packages()
    assert before.items() <= installed.items()
    assert SERVER_PACKAGES & installed.keys() == set()

    def onnxgate(*arguments, status=0):
        command = [image.onnxgate, *arguments, "--json"]
        return json.loads(run(*command, status=status, cwd=tmp_path, url=server.url))

    model = samples.model()
    options = ["--goldens", samples.goldens, "--rename", "x=image", "--publish", "production"]
    assert onnxgate("push", name, model, *options)["publication"]["state"] == "published"
    onnxgate("pull", f"{name}:1", "-o", "pulled")
    assert (tmp_path / "pulled/model.onnx").read_bytes() == model.read_bytes()
    onnxgate("pull", f"{name}@production", "--evidence", "-o", "signed")
    (tmp_path / "key.pem").write_text(onnxgate("signing-key")["public_key"])
    assert onnxgate("verify", "signed", "--public-key", "key.pem")["evidence"]["version"] == 2
    assert onnxgate("inspect", f"{name}:2")["inputs"][0]["name"] == "image"
    assert onnxgate("diff", f"{name}:1", f"{name}:2")["summary"] == "1 input renamed."

    script = [image.python, "-c", OPEN_A_SESSION, name, samples.goldens]
    cache = {"url": server.url, "client_cache": tmp_path / "cache"}
    runtime, telemetry_off, y = json.loads(run(*script, cwd=tmp_path, **cache))
    assert runtime.startswith("1.22.") and telemetry_off == "1"
    np.testing.assert_allclose(y, FEED @ WEIGHT)

    for command in (["inspect", model], ["gc"], ["token", "list", "--data-dir", "data"]):
        assert onnxgate(*command, status=3)["code"] == "full_package_required"
    run(image.onnxgate, "serve", "--port", "0", status=3, cwd=tmp_path)

    image.pip("uninstall", *before)
    run(image.python, "-c", IMPORT_EVERY_MODULE, cwd=tmp_path)
    failure = subprocess.run(script, env={}, cwd=tmp_path, capture_output=True, text=True)
    assert "A session needs onnxruntime" in failure.stderr


def built(project, kind, folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder, cwd=project)
    [file] = folder.iterdir()
    return file


def code_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}


def test_it_is_a_part_of_the_full_package_so_both_can_be_installed(tmp_path):
    with tarfile.open(built(ROOT / "deploy/client", "sdist", tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    [unpacked] = (tmp_path / "unpacked").iterdir()

    light = code_in(built(unpacked, "wheel", tmp_path / "light"))
    full = code_in(built(ROOT, "wheel", tmp_path / "full"))

    assert {"onnxgate/cli/main.py", "onnxgate/domain/targets.yaml"} <= light.keys()
    assert light.items() < full.items()
    ours, theirs = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (unpacked, ROOT)
    )
    assert set(ours["dependencies"]) < set(theirs["dependencies"])
    assert all(ours[key] == theirs[key] for key in ("version", "requires-python", "scripts"))
