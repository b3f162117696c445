"""Every fault case that asks for an edit, through a real server."""

import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from tests.support.cases import all_cases, write_case
from tests.support.real_models import REAL_MODELS


def cases(expectation, where=lambda case: True):
    chosen = [c for c in all_cases() if c.edit and c.expect == expectation and where(c)]
    assert chosen
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def failures(report):
    return {check.name: check.message for check in report.checks if check.outcome == "fail"}


def equivalence(report):
    return next(check for check in report.checks if check.name == "equivalence")


@pytest.fixture
def job(case, client, name, tmp_path):
    write_case(case, tmp_path / "case")
    for folder in (tmp_path / "case").glob("edited_data_set_*"):
        folder.rename(tmp_path / folder.name)
    client.push(name, tmp_path / "case" / "model.onnx", goldens=tmp_path / "case")
    return client.edit(name, 1, [case.edit])


@cases("edited")
def test_the_edit_passes_the_gate_and_reproduces_the_data(case, job, client, name, tmp_path):
    assert (job.state, job.version, job.verdict) == ("done", 2, "passed"), job
    path = client.pull(name, 2, tmp_path / "pulled")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for data in case.edited_data or case.data:
        results = session.run(None, dict(data.inputs))
        for actual, expected in zip(results, data.outputs.values(), strict=True):
            assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    assert equivalence(client.report(name, 2)).outcome == (
        "pass" if case.loads_in_runtime else "skip"
    )


@cases("edited", where=lambda case: case.message_names)
def test_before_the_edit_the_upload_fails_with_its_cause(case, job, client, name):
    report = client.report(name, 1)
    assert report.verdict == "failed"
    assert all(word in failures(report)["runtime_load"] for word in case.message_names)


@cases("refused")
def test_the_edit_is_refused_with_its_cause_and_makes_no_version(case, job, client, name):
    assert (job.state, job.error.code) == ("failed", "step_refused")
    assert case.message_names
    assert all(word in job.error.detail for word in case.message_names)
    assert [version.version for version in client.history(name)] == [1]


@pytest.mark.parametrize(
    ("op", "verdict", "failing", "max_error"),
    [
        ("simplify", "passed", [], 1e-4),
        # Lower precision misses the default tolerance, but stays near the parent's probabilities.
        ("to_float16", "failed", ["regression"], 0.1),
        ("quantize_dynamic", "failed", ["regression"], 0.1),
    ],
)
def test_a_heavy_step_works_within_a_workers_limits(client, name, op, verdict, failing, max_error):
    model = REAL_MODELS["ocr_classifier"]
    client.push(name, model.path(), goldens="generate")
    job = client.edit(name, 1, [{"op": op}])
    assert (job.state, job.version, job.verdict) == ("done", 2, verdict), job
    report = client.report(name, 2)
    assert list(failures(report)) == failing
    regression = next(check for check in report.checks if check.name == "regression")
    (figures,) = regression.details["outputs"].values()
    assert figures["max_abs_error"] < max_error
