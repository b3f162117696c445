"""Signed evidence from a real server, judged by the stock `model_signing` in its key mode."""

import json
import os
import subprocess

import pytest

from onnxgate_workers.engine import landlock
from tests.support.models import checks_of, network
from tests.support.peers import program, quiet_environment
from tests.support.servers import Server, run_cli

CHECK = """
import os
from pathlib import Path
from onnxgate.checks import Result

def reads(candidate):
    found = {"environment": repr(os.environ)}
    for name, path in candidate.options.items():
        try:
            found[name] = Path(path.replace("PARENT", str(os.getppid()))).read_bytes().hex()
        except PermissionError:
            found[name] = "denied"
    return Result("pass", "Done.", found)
"""


def stock_accepts(folder, key):
    options = ["--signature", folder / "model.sig", "--public_key", key]
    command = [program("model_signing"), "verify", "key", folder, *options]
    done = subprocess.run(command, env=quiet_environment(), capture_output=True, text=True)
    assert done.returncode == 0 or "Hash mismatch" in done.stderr, done.stderr
    return done.returncode == 0


def test_a_pulled_folder_verifies_until_one_byte_changes(cli, name, samples, tmp_path):
    model = network(samples, save_as_external_data=True, location="weights")
    (model.parent / "vocab.txt").write_text("a b c")
    options = [
        "--file",
        "vocab.txt",
        "--goldens",
        "generate",
        "--tag",
        f"commit={name}",
        "--publish",
        "production",
    ]
    assert cli("push", name, model, *options).returncode == 0
    folder, key = tmp_path / "pulled", tmp_path / "key.pem"
    assert cli("pull", f"{name}@production", "--evidence", "-o", folder).returncode == 0
    key.write_text(cli("signing-key").stdout)

    def offline():
        return run_cli("verify", folder, "--public-key", key, url="no server")

    assert stock_accepts(folder, key)
    for done in (cli("verify", folder), offline()):
        assert done.returncode == 0 and f"is {name}:1." in done.stdout
    [found] = json.loads(cli("find", "--tag", f"commit={name}", "--json").stdout)["items"]
    assert (found["model"], found["version"]) == (name, 1)
    assert name in cli("find", "--file", model).stdout

    for file in ("model.onnx", "weights", "vocab.txt", "evidence.json"):
        intact = (folder / file).read_bytes()
        (folder / file).write_bytes(intact[:-1] + bytes([intact[-1] ^ 1]))
        assert not stock_accepts(folder, key)
        assert (done := offline()).returncode == 1 and f"Changed: `{file}`" in done.stdout
        (folder / file).write_bytes(intact)


@pytest.mark.skipif(not landlock.can_deny_reading(), reason="the kernel has no Landlock")
def test_the_key_lasts_and_reaches_no_job_and_no_log(samples, tmp_path, monkeypatch):
    (record := tmp_path / "site/reading-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: reading\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[onnxgate.checks]\nreads = reading:reads")
    (record.parent / "reading.py").write_text(CHECK)
    monkeypatch.setenv("PYTHONPATH", str(record.parent), prepend=os.pathsep)
    options = ["--processes", 1, "--workers", 1]

    with Server(tmp_path / "server", *options, log_level="debug") as server:
        key = server.data_dir / "signing-key.pem"
        secret = key.read_text().splitlines()[2]
        paths = {name: server.data_dir / name for name in ("link", "hard link", "other")}
        paths["link"].symlink_to(key)
        paths["hard link"].hardlink_to(key)
        paths["other"].write_bytes(b"\1")
        paths |= {"key": key, "parent's memory": "/proc/PARENT/mem"}
        hook = {"python": "reads", "options": {name: str(path) for name, path in paths.items()}}
        with server.client() as client:
            client.set_policy("m", {"hooks": [hook]})
            job = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
            found = checks_of(client, job)["hook:reads"].details
            client.pull("m", 1, tmp_path / "pulled", evidence=True)
            public_key = client.signing_key()
        server.stop()
        server.start()
        with server.client() as client:
            assert [each.public_key for each in client.signing_keys()] == [public_key]

    assert {name: found[name] for name in paths} == dict.fromkeys(paths, "denied") | {"other": "01"}
    assert "ONNXGATE" not in found["environment"]
    assert secret not in found["environment"] + server.log.read_text()
