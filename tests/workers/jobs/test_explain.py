"""The job `explain`, through the API."""

import numpy as np
import pytest

from onnxgate import Problem
from tests.support.cases import parse
from tests.support.models import checks_of
from tests.support.released_client import read_everything, released_client


def test_a_failed_version_is_explained_across_a_rename_and_keeps_its_status(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    assert client.explain("m", 1).error.code == "no_control"
    client.push("m", samples.model(scale=1.25), rename={"x": "features", "y": "scores"})
    report = client.report("m", 3)

    job = client.explain("m", 3)
    found = job.result["explanation"]
    assert (job.kind, job.state, job.verdict, found["against"]) == ("explain", "done", None, 1)
    [suspect] = found["suspects"]
    assert (suspect["value"], suspect["op_type"], suspect["control_value"]) == (
        "scores",
        "MatMul",
        "y",
    )
    assert suspect["error"] == pytest.approx(0.25)
    assert client.explain("m", 3, against="production").result == job.result
    assert client.explain("m", 3, against=2).result["explanation"]["suspects"] == []
    with pytest.raises(Problem, match="Version 9 of `m` does not exist"):
        client.explain("m", 3, against=9)

    assert (client.version("m", 3).status, client.report("m", 3)) == ("failed", report)
    read_everything(released_client(inproc))


def test_a_version_that_fails_only_a_probe_is_explained_on_that_probe(inproc, samples):
    def embedding(damage):
        table = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
        table[37] += damage
        text = "(int64[N] ids) => (float[N,8] y) { rows = Gather(table, ids) y = Tanh(rows) }"
        return samples.save(parse(text, weights={"table": table}))

    client = inproc.client()
    client.push("m", embedding(0), goldens=samples.npz(ids=np.arange(4)))
    checks = checks_of(client, client.push("m", embedding(1)))
    assert (checks["regression"].outcome, checks["probes"].outcome) == ("pass", "fail")
    assert checks["probes"].message.endswith("run `onnxgate explain m:2`.")

    found = client.explain("m", 2).result["explanation"]
    assert [suspect["value"] for suspect in found["suspects"]] == ["rows"]
    assert "in 1 golden case and 1 failed probe" in found["summary"]
