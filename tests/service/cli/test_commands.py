"""The command line, as a pipeline and as a person use it."""

import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import nullcontext, suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from onnxgate.cli import options
from onnxgate.cli.exit_status import problem_exit_status
from onnxgate.cli.main import app
from onnxgate.domain.errors import Problem
from tests.support import ROOT
from tests.support.servers import ONNXGATE, environment, free_port, run_cli

DOCS = ROOT / "docs"
HOSTILE = "[red]<b>|\x1b[2J`名"


@pytest.fixture
def command(monkeypatch):
    """Runs a command in this process, as `client`, and returns its exit status and output."""

    def run(client, *arguments):
        monkeypatch.setattr(options, "open_client", lambda: nullcontext(client))
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(result.exception, Problem):
            return problem_exit_status(result.exception), result.exception.detail
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result.exit_code, result.output

    return run


def test_exit_statuses_show_the_outcome(command, inproc, samples):
    pipeline, reviewer = inproc.client("pipeline", "writer"), inproc.client("reviewer", "approver")
    reviewer.set_policy("m", {"approvals": {"production": 1}})
    push = ["push", "m", samples.model(), "--goldens", samples.goldens]

    assert command(pipeline, *push, "--publish", "production")[0] == 4
    assert command(pipeline, "publish", "m:1", "production")[0] == 4
    assert command(reviewer, "approve", "m:1") == (0, "Approved m:1. It is served at production.\n")
    assert command(pipeline, "push", "m", samples.model(scale=2))[0] == 1
    assert command(pipeline, "publish", "m:2", "staging")[0] == 1
    assert command(pipeline, *push, "--rename", "x")[0] == 2
    assert command(pipeline, *push, "--goldens", "absent.npz")[0] == 2
    assert command(pipeline, *push, "--rename", "z=a")[0] == 3
    assert command(pipeline, "push", "m", samples.goldens)[0] == 3


def test_each_command_prints_for_people_and_as_json(command, inproc, samples, tmp_path):
    client = inproc.client("operator", "admin")
    for _ in range(2):
        job = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    (tmp_path / "policy.yaml").write_text("checks: {size: {max_bytes: 1MB}}")
    expected = {
        "models": "production=2",
        "history m": "Uploaded",
        "history m@production": "publish",
        "show m@production": "float32[N, 3]",
        "report m:1": "regression",
        "describe m:1 --tag team=vision --metric f1=0.5": "Updated m:1",
        "goldens list m": "Recorded from",
        f"goldens pull m -o {tmp_path}/goldens.zip": "1 case",
        f"goldens add m:1 {tmp_path}/goldens.zip": "already has these cases",
        "goldens rerecord m:2": "changed by 0",
        f"policy set m {tmp_path}/policy.yaml": "revision 1",
        "policy get m": "max_bytes: 1000000",
        "policy history m": "checks",
        "jobs m": job.id,
        f"wait {job.id}": "Published",
        "events m --kind alias": "alias.published",
        "reject m:1 -m biased": "Rejected",
        "withdraw m:1 --reason biased": "Withdrew",
    }
    for arguments, words in expected.items():
        status, printed = command(client, *arguments.split())
        assert status == 0 and words in printed, (arguments, printed)
        assert isinstance(json.loads(command(client, *arguments.split(), "--json")[1]), dict)


def test_names_stay_text_on_the_terminal_and_in_report_files(command, inproc, samples, tmp_path):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)
    client.push("m", samples.model(scale=2), rename={"y": HOSTILE})
    junit, markdown = tmp_path / "report.xml", tmp_path / "report.md"

    status, printed = command(client, "check", "m:3", "--junit", junit, "--markdown", markdown)

    shown = HOSTILE.replace("\x1b", "\\x1b")
    assert status == 1 and shown in printed
    [failure] = ElementTree.parse(junit).findall("testsuite/testcase[@name='regression']/failure")
    assert shown in failure.get("message")
    rows = [line for line in markdown.read_text().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {4}
    assert "<b>" not in markdown.read_text()


def test_a_terminal_shows_progress(server, name, samples):
    terminal, device = pty.openpty()
    push = [ONNXGATE, "push", name, samples.model(), "--goldens", samples.goldens]
    env = environment(url=server.url) | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(push, env=env, stdout=subprocess.DEVNULL, stderr=device) as process:
        os.close(device)
        drawn = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(terminal, 65536):
                drawn += chunk
    os.close(terminal)

    assert process.returncode == 0
    assert "━" in drawn.decode()


@pytest.mark.slow
def test_an_unreachable_registry_is_named():
    url = f"http://127.0.0.1:{free_port()}"

    done = run_cli("rollback", "m@production", url=url)

    assert done.returncode == 3
    assert url in done.stderr and "Traceback" not in done.stderr


def run_script(page, heading, folder, server, **variables):
    """Run the shell blocks between a heading of the docs and the next."""
    section = (DOCS / page).read_text().split(f"{heading}\n")[1].split("\n## ")[0]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = script.replace("models/ocr", "models/$MODEL")
    env = environment(url=server.url) | variables
    env["PATH"] = f"{Path(ONNXGATE).parent}{os.pathsep}{env['PATH']}"
    command = ["sh", "-eu", "-c", script]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_the_ci_recipe_of_the_docs_publishes_or_fails_the_build(server, name, samples, tmp_path):
    (tmp_path / "policy.yaml").write_text("checks: {size: {max_bytes: 1MB}}")
    samples.goldens.rename(tmp_path / "goldens.npz")

    def build(model):
        model.rename(tmp_path / "model.onnx")
        done = run_script("cli.md", "## A CI job", tmp_path, server, MODEL=name, COMMIT="c0")
        failures = ElementTree.parse(tmp_path / "report.xml").find("testsuite").get("failures")
        return done.returncode, failures, (tmp_path / "report.md").read_text().splitlines()[0]

    assert build(samples.model()) == (0, "0", f"### {name}:2: passed")
    assert build(samples.model(scale=2)) == (1, "1", f"### {name}:4: failed")
    assert server.client().resolve(name, "production").tags == {"commit": "c0"}


def test_the_curl_commands_of_the_docs_publish(server, name, samples, tmp_path):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    samples.model().rename(tmp_path / "cls.onnx")
    samples.goldens.rename(tmp_path / "sample.npz")

    done = run_script("api.md", "# The HTTP API", tmp_path, server, MODEL=name)

    assert json.loads(done.stdout.splitlines()[-1])["publication"]["state"] == "published"
    assert b"image" in (tmp_path / "served.onnx").read_bytes()


def test_policy_history_says_what_changed_and_get_reads_an_earlier_revision(command, inproc):
    client = inproc.client("reviewer", "approver")
    for count in (1, 0):
        client.set_policy("m", {"approvals": {"production": count}})

    assert "approvals.production 1 → 0" in command(client, "policy", "history", "m")[1]
    assert "approvals.production 1 → 0" in command(client, "events", "m")[1]
    get = ["policy", "get", "m", "--revision"]
    assert command(client, *get, 1) == (0, "approvals:\n  production: 1\n")
    assert command(client, *get, 3)[1] == "The policy of `m` has no revision 3. It has 2 revisions."
