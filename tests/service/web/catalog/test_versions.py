"""A version's page shows what the gate measured, and offers only what works."""

import html
import io
import re
import shlex
import subprocess
import tarfile
import zipfile
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix
from typer.testing import CliRunner

from onnxgate.cli import options
from onnxgate.cli.main import app
from tests.service.web.web_client import WebClient, publish_versions
from tests.support.cases import parse
from tests.support.whole_models import export, goldens_for

pytestmark = pytest.mark.slow

HTML = "<script>alert(1)</script><h1>名</h1>"


def link(page, part):
    [found] = {each for each in page.links if part in each}
    return found


def test_a_retrained_classifier_is_shown_beside_its_baseline(inproc, samples, web):
    scores = np.random.default_rng(0).uniform(0.1, 1, (400, 2)).astype("f4")
    scores[:200, 0] /= 100  # in the north, a weaker second score still wins
    labels, answers = scores.argmax(1), (scores * [1, 0.3]).argmax(1)
    region = ["north"] * 200 + [HTML] * 200
    table = pd.DataFrame({"a": scores[:, 0], "b": scores[:, 1], "label": labels, "region": region})
    rule = {"evaluate": {"accuracy": {"max_drop": 0.02}}, "slices": ["region"]}
    client = inproc.client("pipeline", "approver")
    client.set_policy("m", {"tolerances": {"y": rule}})
    for weight in (1, 0.3):
        text = "(float[N,2] x) => (float[N,2] y) { y = Mul(x, w) }"
        model = samples.save(parse(text, weights={"w": np.array([1, weight], "f4")}))
        client.push("m", model, goldens=table if weight == 1 else None, publish="production")

    page = web.get("/models/m/versions/2")

    right, wrong = labels == answers, np.flatnonzero(labels != answers)
    whole, south = right.mean(), right[200:].mean()
    assert f"Metricv2v1ChangeOutcome accuracy of y {whole:.4g} 1{whole - 1:+.3g} Fail" in page.text
    assert f"region={HTML} 200 rows 1 → {south:.4g} Fail region=north 200 rows 1 → 1" in page.text
    assert "<script>alert" not in page.response.text
    cells = re.findall(r'shade-\d"[^>]*>(\d+)<', page.response.text)
    assert cells == [str(count) for count in confusion_matrix(labels, answers).ravel()]
    assert f"{len(wrong)} rows went from right to wrong" in page.text
    assert len(re.findall(r"<bdi>row_\d+</bdi>", page.response.text)) == len(wrong)
    plots = web.get("/models/m").response.text
    assert f"accuracy: v1 1. v2 {whole:.4g}, failed." in plots and "Golden error" not in plots


def test_a_probes_finding_is_shown_with_its_coverage_and_its_input(inproc, samples, web):
    client = inproc.client("pipeline", "writer")
    publish_versions(client, samples, 1)
    two_rows = "{ s = Constant<value_ints=[2,3]>() r = Reshape(x, s) y = MatMul(r, weight) }"
    client.push("m", samples.model(body=two_rows))
    [probes] = [check for check in client.report("m", 2).checks if check.name == "probes"]
    finding, [coverage] = probes.details["findings"][0], probes.details["coverage"]

    page = web.get("/models/m/versions/2")

    assert "FailIt fails to run" in page.text
    assert f"{coverage['probes']} probes against v1" in page.text
    assert f"Sizes of N{', '.join(map(str, coverage['sizes']['N']))}" in page.text
    download = web.http.get(link(page, finding["id"]))
    assert download.content == client.http.get(download.url.path).content
    assert zipfile.ZipFile(io.BytesIO(download.content)).namelist()


def test_files_are_read_as_text_and_never_rendered(inproc, samples, web):
    files = {"first.onnx": 1, "second.onnx": 2, "docs/a b#.html": HTML, "table.bin": b"\xff\0"}
    folder = export(samples, files | {"large.txt": "x" * 300_000})
    goldens = goldens_for(samples, "first", "second")
    inproc.client("pipeline", "writer").push("m", folder, all_files=True, goldens=goldens)

    page = web.get("/models/m/versions/1")

    readable = [each for each in page.links if "/text/" in each]
    shown, binary = map(web.get, readable)
    assert HTML in shown.text and "<script>alert" not in shown.response.text
    assert "Only UTF-8 text" in binary.text
    assert "Only UTF-8 text" in web.get("/models/m/versions/1/text/large.txt").text
    download = web.http.get(link(shown, "/files/"))
    assert download.text == HTML and download.headers["Content-Disposition"].startswith("attach")
    for graph in ("first", "second"):
        assert f"graph={graph}" in web.get(link(page, f"graph={graph}")).response.text


def commands(page):
    found = re.findall(r'class="command">.*?<code>(.*?)</code>', page.response.text, re.DOTALL)
    return list(map(html.unescape, found))


def test_every_command_works_as_it_is_copied(inproc, samples, web, tmp_path, monkeypatch):
    client = inproc.client("pipeline", "writer")
    publish_versions(client, samples, 1)
    client.push("m", samples.model())
    sequence = "(float[N,3] x) => (seq(float[N,3]) y)", "{ y = SequenceConstruct(x) }"
    client.push("list", samples.model(1, *sequence), goldens=samples.goldens, publish="production")
    monkeypatch.setattr(options, "open_client", lambda: nullcontext(client))
    monkeypatch.chdir(tmp_path)

    paths = ("m/versions/1", "m/versions/2", "list/versions/1")
    pages = [web.get(f"/models/{path}") for path in paths]

    verbs = [[each.split()[1] for each in commands(page)[2:]] for page in pages]
    assert verbs == [["pull", "sync", "bundle"], ["pull"], ["pull"]]
    assert "Triton cannot serve this version. The output y is a sequence" in pages[2].text
    for command in (each for page in pages for each in commands(page)[2:]):
        arguments = shlex.split(command.removesuffix(" --watch"))[1:]
        assert CliRunner().invoke(app, arguments).exit_code == 0, command
    script = "\n".join([*commands(pages[0])[:2], "printenv ONNXGATE_URL ONNXGATE_TOKEN"])
    shell = subprocess.run(["bash", "-c", script], input=b"secret\n", capture_output=True)
    assert shell.stdout.split() == [b"http://127.0.0.1", b"secret"]


def test_a_download_with_evidence_verifies_offline(inproc, samples, tmp_path):
    client = inproc.client("pipeline", "writer")
    folder = export(samples, {"model.onnx": 1, "conf/labels.txt": "cat"})
    client.push("m", folder, all_files=True, goldens=samples.goldens, publish="production")
    client.push("m", samples.model())
    web = WebClient(inproc.app, inproc.token("server", "consumer"))

    archive = web.http.get(link(web.get("/models/m/versions/1"), "signed")).content

    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        opened.extractall(tmp_path, filter="data")
    (key := tmp_path / "key.pem").write_text(client.signing_key())
    assert client.verify(tmp_path / "m-1", public_key=key).evidence.version == 1
    assert (tmp_path / "m-1/conf/labels.txt").read_text() == "cat"
    assert web.get("/models/m/versions/2/signed.tar.gz").status == 404


def test_no_page_links_to_what_was_deleted(inproc, samples, web):
    admin = inproc.client("operator", "admin")
    publish_versions(admin, samples, 3)
    admin.edit("m", 3, rename={"weight": "kernel"}, publish="production")
    admin.explain("m", 4, against=2)
    admin.push("gone", samples.model())
    admin.delete_model("gone")
    admin.push("m", samples.model(), publish="production")
    admin.push("m", samples.model(), publish="production")
    admin.delete_version("m", 2)
    admin.delete_version("m", 3)

    seen, pending = set(), ["/"]
    for path in pending:
        page = web.get(path)
        assert page.status == 200, path
        links = {each.partition("#")[0] for each in page.links} - seen - {"", "/docs"}
        seen |= links
        pending += [each for each in links if not re.search(r"/files/|\.(zip|gz)$", each)]

    assert len(seen) > 20
    assert "v3 (deleted)" in web.get("/models/m/versions/4").text
    assert "gone (deleted)" in web.get("/audit").text
