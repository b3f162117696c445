"""Each known kind of fault ends as it should, over HTTP."""

import json
import os
import shutil
import tarfile

import numpy as np
import onnx
import pytest

from tests.support.cases import all_cases, write_case
from tests.support.models import run

CASES = [case for case in all_cases() if not case.edit]


@pytest.fixture
def folder(case, tmp_path):
    write_case(case, tmp_path / "case")
    for file, size in case.zero_fill.items():
        (tmp_path / "case" / file).touch()
        os.truncate(tmp_path / "case" / file, size)
    yield tmp_path / "case"
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, folder, server, client, name):
    job = upload(case, folder, server, client, name)
    if case.data:
        with tarfile.open(folder / "goldens.tar.gz", "w:gz") as archive:
            for data_set in folder.glob("test_data_set_*"):
                archive.add(data_set, data_set.name)
        job = client.add_goldens(name, 1, folder / "goldens.tar.gz")
    if case.rename:
        job = client.edit(name, 1, rename=case.rename)

    messages = messages_of(job, client, "warn" if case.expect == "flagged" else "fail")
    assert all(word in messages for word in case.message_names), messages
    match case.expect:
        case "renamed":
            assert (job.verdict, job.version) == ("passed", 2), job
            assert_renamed(case, client.pull(name, 2, folder.parent / "pulled"))
        case "refused":
            assert (job.state, job.version) == ("failed", None)
            assert len(client.history(name)) == 1
        case "rejected":
            assert isinstance(job, dict) or job.state == "failed" or "runtime_load" in messages
        case "flagged":
            assert job.verdict == "passed"
        case "blocked":
            assert job.verdict == "failed" and "regression" in messages


def upload(case, folder, server, client, name):
    if case.side_files or case.zero_fill:
        return client.push(name, folder / "model.onnx")
    with server.http() as http:
        answer = http.post(f"/models/{name}/versions", content=(folder / "model.onnx").read_bytes())
    return client.wait(answer.json()["id"]) if answer.status_code == 202 else answer.json()


def messages_of(job, client, outcome):
    if isinstance(job, dict):
        return job["detail"]
    if job.error:
        return job.error.detail
    checks = client.report(job.model, job.version).checks
    return json.dumps([(c.name, c.message) for c in checks if c.outcome == outcome])


def assert_renamed(case, path):
    def new(name):
        return case.rename.get(name, name)

    for data in case.data:
        outputs = run(path, {new(name): value for name, value in data.inputs.items()})
        assert list(outputs) == [new(name) for name in data.outputs]
        for actual, expected in zip(outputs.values(), data.outputs.values(), strict=True):
            if isinstance(expected, list):
                assert actual == [pytest.approx(row, rel=1e-5) for row in expected]
            elif expected.dtype == object:
                assert actual.tolist() == expected.tolist()
            else:
                np.testing.assert_allclose(actual, expected, rtol=1e-5, strict=True)

    before, after = case.model, onnx.load(path, load_external_data=False)
    onnx.checker.check_model(path, full_check=True)
    assert [value.name for value in after.graph.input] == [new(v.name) for v in before.graph.input]
    annotated = [note.tensor_name for note in after.graph.quantization_annotation]
    assert annotated == [new(note.tensor_name) for note in before.graph.quantization_annotation]
    for field in ("functions", "metadata_props", "opset_import", "model_version", "ir_version"):
        assert getattr(after, field) == getattr(before, field)
