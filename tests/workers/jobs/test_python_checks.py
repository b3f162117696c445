import hashlib
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from onnxgate.settings import Settings
from onnxgate_workers.engine import calls, landlock
from onnxgate_workers.sandbox import Sandbox
from tests.support import ROOT
from tests.support.models import FEED, WEIGHT, checks_of
from tests.support.refusals import refusal

EXAMPLE = ROOT / "examples" / "probability_check"
SOFTMAX = "{ logits = MatMul(x, weight) y = Softmax(logits) }"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """A sandbox in which the example and `faulty_checks` are installed."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, EXAMPLE]
    subprocess.run(install, check=True)

    shutil.copy(Path(__file__).with_name("faulty_checks.py"), site)
    entries = [f"{n} = faulty_checks:{n}" for n in ("faulty", "recorder", "careless", "overwrites")]
    entries += [
        "broken = not_there:check",
        "twice = faulty_checks:recorder",
        "twice = faulty_checks:faulty",
    ]
    (record := site / "faulty_checks-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: odd-checks\nVersion: 1\n")
    (record / "entry_points.txt").write_text("\n".join(["[onnxgate.checks]", *entries]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site))
        sandbox = Sandbox(Settings())
    with closing(sandbox):
        yield sandbox


def push(client, model, samples, *hooks, **options):
    client.set_policy("m", {"hooks": list(hooks)})
    return client.push("m", model, goldens=samples.goldens, publish="production", **options)


def test_the_installed_example_passes_a_classifier_with_its_softmax(inproc, samples):
    client = inproc.client()
    job = push(client, samples.model(body=SOFTMAX), samples, {"python": "probabilities"})
    check = checks_of(client, job)["hook:probabilities"]
    assert (check.outcome, job.publication.state) == ("pass", "published")
    assert check.details["provided_by"] == "probability-check 1.0.0"


@pytest.mark.parametrize(("severity", "state"), [("fail", "refused"), ("warn", "published")])
def test_the_installed_example_finds_a_missing_softmax(inproc, samples, severity, state):
    client = inproc.client()
    job = push(client, samples.model(), samples, {"python": "probabilities", "severity": severity})
    check = checks_of(client, job)["hook:probabilities"]
    assert (check.outcome, job.publication.state) == (severity, state)
    assert "`y` holds no probabilities" in check.message


def test_a_check_sees_each_row_of_a_large_table_as_a_case(inproc, samples):
    client, table = inproc.client(), samples.folder / "table.csv"
    np.savetxt(table, np.random.default_rng(0).normal(size=(150, 3)), delimiter=",")
    client.set_policy("m", {"hooks": [{"python": "probabilities"}]})
    job = client.push("m", samples.model(), goldens=table)
    assert "`row_1`" in checks_of(client, job)["hook:probabilities"].message


def test_a_check_that_gives_no_result_blocks_whatever_the_severity(inproc, samples):
    def faulty(fault, **more):
        return {"python": "faulty", "options": {"fault": fault}, **more}

    expected = [
        (faulty("raises"), "raised ZeroDivisionError"),
        (faulty("raises_odd_text"), r"nul\x00 and \ud800"),
        (faulty("exits"), "raised SystemExit"),
        (faulty("vanishes"), "exit status 0"),
        (faulty("aborts"), "SIGABRT"),
        (faulty("is_killed"), "no result in two runs"),
        (faulty("sleeps", timeout_seconds=0.3), "time limit of 0.3 s"),
        (faulty("gives_nothing"), "returned None, not an `onnxgate.checks.Result`"),
        (faulty("gives_true"), "returned True"),
        (faulty("skips"), "`outcome`"),
        (faulty("gives_an_object"), "JSON cannot"),
        ({"python": "broken"}, "No module named 'not_there'"),
        ({"python": "twice"}, "Several checks are named `twice`"),
        ({"python": "absent"}, "This worker has no check `absent`"),
    ]
    client = inproc.client()
    job = push(client, samples.model(), samples, *(h | {"severity": "warn"} for h, _ in expected))

    checks = [check for check in client.report("m", 1).checks if check.name.startswith("hook:")]
    for check, (_, words) in zip(checks, expected, strict=True):
        assert (check.outcome, words in check.message) == ("error", True), check
    assert (job.verdict, job.publication.state, job.attempts) == ("error", "refused", 1)
    assert refusal(client.publish, "m", 1, "production").code == "publication_refused"


def test_a_check_sees_the_edited_version_whatever_the_one_before_did(inproc, samples, tmp_path):
    client = inproc.client()
    hooks = [{"python": name, "options": {"a": [1]}} for name in ("careless", "recorder")]
    job = push(client, samples.model(), samples, *hooks, rename={"x": "image", "y": "scores"})
    seen = checks_of(client, job)["hook:recorder"].details

    assert (job.version, job.publication.state) == (2, "published")
    assert seen["sha256"] == hashlib.sha256(client.pull("m", 2, tmp_path).read_bytes()).hexdigest()
    assert (seen["ports"], seen["options"]) == (["image", "scores"], {"a": [1]})
    assert (seen["inputs"], seen["unknown"]) == ({"image": FEED.tolist()}, None)
    for role in ("outputs", "expected"):
        np.testing.assert_allclose(seen[role]["scores"], FEED @ WEIGHT)


@pytest.mark.skipif(not landlock.version(), reason="the kernel has no Landlock")
def test_a_check_cannot_write_to_the_store(inproc, samples, tmp_path):
    client, model = inproc.client(), samples.model()
    options = {"folder": str(inproc.registry.settings.data_dir / "blobs")}
    job = push(client, model, samples, {"python": "overwrites", "options": options})
    assert "PermissionError" in checks_of(client, job)["hook:overwrites"].message
    assert client.pull("m", 1, tmp_path).read_bytes() == model.read_bytes()


def test_a_change_that_the_kernel_let_through_is_caught(inproc, samples, sandbox, monkeypatch):
    def run_and_spoil(call, request, *arguments, **options):
        result = Sandbox.run(sandbox, call, request, *arguments, **options)
        if call is calls.PYTHON_CHECK:
            request.outputs_path.write_bytes(b"")
        return result

    monkeypatch.setattr(sandbox, "run", run_and_spoil)
    client = inproc.client()
    job = push(client, samples.model(), samples, {"python": "careless"})
    assert (job.error.code, client.version("m", 1).status) == ("hook_changed_files", "error")


def test_a_check_is_not_run_on_a_version_with_no_goldens(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"hooks": [{"python": "recorder"}]})
    job = client.push("m", samples.model())
    assert (checks_of(client, job)["hook:recorder"].outcome, job.verdict) == ("skip", "failed")
