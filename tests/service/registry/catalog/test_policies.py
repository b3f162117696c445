"""What a policy can ask for, each seen to pass and to fail."""

import hashlib
import shutil
import subprocess
from contextlib import closing

import jsonschema
import numpy as np
import pytest

from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.support.cases import parse
from tests.support.in_process import InProcessRegistry
from tests.support.models import FEED, WEIGHT, checks_of
from tests.support.refusals import reasons, refusal

CONTRACT = {
    "inputs": [{"name": "features", "dtype": "float32", "shape": ["batch", 3], "aliases": ["x"]}],
    "outputs": [{"name": "scores"}],
}


@pytest.mark.parametrize(
    ("check", "met", "broken", "words"),
    [
        ("size", {"max_bytes": "1KiB"}, {"max_bytes": 100}, "100 bytes"),
        ("opset", {"max_opset": 17, "max_ir_version": 8}, {"max_opset": 16}, "opset is 17"),
        ("opset", {"max_ir_version": 8}, {"max_ir_version": 7}, "IR version is 8"),
        ("operators", {"allow": ["MatMul"]}, {"allow": ["Gemm"]}, "`MatMul`"),
        ("operators", {"deny": ["Loop"]}, {"deny": ["ai.onnx.MatMul"]}, "`MatMul`"),
        ("operators", {"domains": ["ai.onnx"]}, {"domains": ["ai.onnx.ml"]}, "domain"),
        ("metrics", {"min": {"f1": 0.9}}, {"min": {"f1": 0.91}}, "`f1` is 0.9"),
        ("metrics", {"max": {"f1": 0.9}}, {"max": {"f1": 0.89}}, "above the ceiling of 0.89"),
        ("metrics", {"min": {}}, {"min": {"recall": 0}}, "has none"),
        ("latency", {"max_ms": 60_000}, {"max_ms": 1e-6}, "A run takes"),
    ],
)
def test_a_rule_passes_fails_or_warns(check, met, broken, words, inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens, metrics={"f1": 0.9})

    def outcome(rule):
        client.set_policy("m", {"checks": {check: rule}})
        job = client.check("m", 1)
        return job.verdict, checks_of(client, job)[check].outcome

    assert outcome(met) == ("passed", "pass")
    assert outcome(broken | {"severity": "warn"}) == ("passed", "warn")
    assert outcome(broken) == ("failed", "fail")
    assert words in refusal(client.publish, "m", 1, "production").detail


def test_a_checker_fault_warns_unless_the_policy_makes_it_a_failure(inproc, samples):
    client = inproc.client()
    unsorted = samples.model(body="{ y = Neg(hidden) hidden = Relu(x) }")
    assert client.push("m", unsorted, goldens=samples.goldens).verdict == "passed"

    client.set_policy("m", {"checks": {"onnx_checker": {"severity": "fail"}}})

    assert client.check("m", 1).verdict == "failed"


def test_nan_in_a_weight_fails_even_where_no_output_shows_it(inproc, samples):
    client = inproc.client()
    text = "(float[N,3] x) => (float[N,3] y) { y = MatMul(x, weight) }"

    def finite(spare):
        model = parse(text, weights={"weight": WEIGHT, "spare": np.array(spare, np.float32)})
        job = client.push("m", samples.save(model), goldens=samples.goldens, standardize=True)
        return checks_of(client, job)["finite"].outcome

    assert finite([0.0] * 999 + [np.nan]) == "fail"
    assert finite([0.0] * 999 + [-np.inf]) == finite(np.nan) == "warn"


def test_changed_metrics_make_a_report_that_read_them_stale(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"checks": {"metrics": {"min": {"f1": 0.9}}}})
    client.push("m", samples.model(), goldens=samples.goldens, metrics={"f1": 0.95})

    assert client.update_version("m", 1, metrics={"f1": 0.5}).status == "stale"


def test_latency_is_held_against_the_published_version(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"checks": {"latency": {"max_ratio": 5}}})
    first = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    assert checks_of(client, first)["latency"].outcome == "skip"
    assert client.version("m", 1).status == "passed"
    busy = """{
        trips = Constant <value = int64 {4000}> ()
        product = MatMul(x, weight)
        y = Loop(trips, "", product) <body = body (int64 i, bool go, float[N,3] a)
                => (bool go_on, float[N,3] b) { go_on = Identity(go) b = Neg(a) }>
    }"""

    slow = checks_of(client, client.push("m", samples.model(body=busy)))
    twins = [client.push("m", samples.model()) for _ in range(2)]

    assert (slow["regression"].outcome, slow["latency"].outcome) == ("pass", "fail")
    assert slow["latency"].details["baseline"] == 1
    client.publish("m", twins[0].version, "production")
    assert reasons(client.publish, "m", 4, "production", recheck=False) == ["stale_report"]


def test_with_on_upload_one_upload_is_standardized_checked_and_published(inproc, samples):
    client = inproc.client()
    on_upload = {"steps": [{"op": "standardize_names"}], "publish": "staging"}
    client.set_policy("m", {"contract": CONTRACT, "on_upload": on_upload})
    client.push("m", samples.model(), goldens=samples.npz(features=FEED))

    posted = client.http.post("/models/m/versions", content=samples.model().read_bytes())

    job = client.wait(posted.json()["id"])
    assert (job.source_version, job.version, job.publication.state) == (3, 4, "published")
    served = client.resolve("m", "staging")
    assert [port.name for port in served.inputs + served.outputs] == ["features", "scores"]
    assert "input `features` is missing" in refusal(client.publish, "m", 3, "other").detail


def test_a_push_with_steps_of_its_own_replaces_those_on_upload(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"on_upload": {"steps": [{"op": "standardize_names"}]}})

    job = client.push("m", samples.model(), rename={"x": "features"})

    assert [port.name for port in client.version("m", job.version).outputs] == ["y"]


def test_an_edit_whose_proof_cannot_run_makes_no_version(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)
    client.set_policy("m", {"runtime": {"provider": "CUDAExecutionProvider"}})

    job = client.edit("m", 1, standardize=True)

    assert (job.version, "CUDAExecutionProvider" in job.error.detail) == (None, True)
    assert len(client.history("m")) == 1


def test_a_provider_that_the_worker_lacks_is_an_error_and_never_a_fallback(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)
    client.set_policy("m", {"runtime": {"provider": "CUDAExecutionProvider"}})

    job = client.check("m", 1, publish="production")

    assert (job.verdict, job.publication.state) == ("error", "refused")
    assert "CUDAExecutionProvider" in checks_of(client, job)["runtime_load"].message


@pytest.mark.slow
def test_a_custom_operator_library_is_loaded_and_its_digest_recorded(tmp_path, samples):
    if not shutil.which("cc"):
        pytest.skip("no C compiler is installed")
    library, marker = tmp_path / "libops.so", tmp_path / "registered"
    source = f"""#include <stdio.h>
        void *RegisterCustomOps(void *o, void *a) {{ fclose(fopen("{marker}", "w")); return 0; }}"""
    compile_it = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compile_it, input=source, text=True, check=True)

    with (
        closing(Sandbox(Settings(custom_op_dir=tmp_path))) as box,
        InProcessRegistry(tmp_path, box) as inproc,
    ):
        client = inproc.client()
        client.set_policy("m", {"runtime": {"custom_op_libraries": ["libops.so"]}})
        assert client.push("m", samples.model(), goldens=samples.goldens).verdict == "passed"
        digests = client.report("m").runtime["custom_op_libraries"]
        client.set_policy("m", {"runtime": {"custom_op_libraries": ["libabsent.so"]}})

        assert client.check("m").verdict == "error"
        assert refusal(client.set_policy, "m", {"runtime": {"custom_op_libraries": ["../x"]}})
    assert marker.exists()
    assert digests == {"libops.so": hashlib.sha256(library.read_bytes()).hexdigest()}


def test_new_models_start_with_the_default_policy(tmp_path, sandbox, samples):
    (default := tmp_path / "policy.yaml").write_text("checks:\n  size: {max_bytes: 10}\n")

    with InProcessRegistry(tmp_path, sandbox, default_policy=default) as inproc:
        job = inproc.client().push("m", samples.model(), goldens=samples.goldens)

        assert checks_of(inproc.client(), job)["size"].outcome == "fail"


def test_a_policy_is_revisioned_and_read_back_as_written(inproc):
    client = inproc.client()
    as_yaml = b"\xef\xbb\xbftolerances:\r\n  '*': {rtol: 1e-2}\r\n"
    written = {"tolerances": {"*": {"rtol": 0.01}}}

    assert [client.set_policy("m", policy) for policy in (as_yaml, written, {})] == [1, 1, 2]

    assert [each.policy for each in client.policy_revisions("m")] == [{}, written]
    assert "`tolerences`: unknown key" in refusal(client.set_policy, "m", {"tolerences": {}}).detail


def test_the_published_schema_tells_good_policies_from_bad(inproc):
    schema = inproc.http().get("/schemas/policy.json").json()

    jsonschema.validate({"contract": CONTRACT, "approvals": {"production": 1}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"checks": {"size": {"max": 1}}}, schema)


def test_a_policy_is_small_even_with_its_anchors_expanded(inproc):
    client = inproc.client()
    first = f"{{op: rename, names: {{x: &long {'n' * 1000}}}}}"

    def policy(repeats):
        return f"on_upload: {{steps: [{first}{', {op: rename, names: {x: *long}}' * repeats}]}}"

    assert client.set_policy("m", policy(3).encode()) == 1
    for text, cause in [
        (policy(140), "anchors expand"),
        ("#" * 2**17 + "\n{}", "128.0 KiB"),
    ]:
        problem = refusal(client.set_policy, "m", text.encode())
        assert (problem.status, cause in problem.detail) == (413, True)
    assert len(client.policy_revisions("m")) == 1
