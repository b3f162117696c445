import hashlib
import json
import shutil

import pytest

from onnxgate import Client
from tests.support.models import network
from tests.support.refusals import refusal

pytestmark = pytest.mark.slow


def codes(verification):
    assert not verification and verification.evidence is None
    return [reason.code for reason in verification.reasons]


def subject(verification):
    assert verification and verification.reasons == []
    return f"{verification.evidence.model}:{verification.evidence.version}"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_only_a_published_version_that_is_not_withdrawn_is_verified(inproc, samples):
    client = inproc.client("root", "admin")
    first, second = samples.model(), samples.model()
    assert codes(client.verify(first)) == ["unknown_files"]
    client.push("m", first, goldens=samples.goldens)
    assert codes(client.verify(first)) == ["not_published"]
    assert refusal(client.pull, "m", 1, samples.folder / "x", evidence=True).code == "not_published"
    assert not (samples.folder / "x").exists()

    client.publish("m", 1, "production")
    client.push("m", second, publish="production")
    assert [subject(client.verify(file)) for file in (first, second)] == ["m:1", "m:2"]
    assert codes(client.verify(first, model="other")) == ["unknown_files"]
    outsider = inproc.client("outsider", "reader", models="other")
    assert codes(outsider.verify(first)) == ["unknown_files"]

    client.pull("m", 2, pulled := samples.folder / "pulled", evidence=True)
    client.withdraw("m", 2, "trained on the test set", rollback=True)
    for path in (second, pulled):
        [reason] = client.verify(path).reasons
        assert reason.code == "withdrawn" and "trained on the test set" in reason.detail
    assert refusal(client.evidence, "m", 2).code == "not_published"

    client.push("other", second, goldens=samples.goldens, publish="production")
    assert subject(elsewhere := client.verify(second)) == "other:1"
    assert "m:2" in elsewhere.warnings[0]
    assert codes(client.verify(pulled)) == codes(client.verify(second, model="m")) == ["withdrawn"]

    client.pull("m", 1, pulled)
    assert subject(client.verify(pulled)) == "m:1"
    assert not (pulled / "evidence.json").exists() and not (pulled / "model.sig").exists()
    assert refusal(client.verify, samples.folder / "nothing").code == "no_file"


def test_a_folder_must_have_exactly_the_versions_files(inproc, samples, tmp_path):
    client = inproc.client()
    pushed = network(samples, save_as_external_data=True, location="data")
    client.push("m", pushed, goldens="generate", publish="production")
    client.pull("m", 1, tmp_path / "plain")
    client.pull("m", 1, tmp_path / "signed", evidence=True)
    (key := tmp_path / "key.pem").write_text(client.signing_key(), "utf-16")
    offline = Client("no server")

    def verdicts(change, name=""):
        """By search, by signature and search, and by signature alone."""
        for kind in ("plain", "signed"):
            shutil.rmtree(copy := tmp_path / f"{kind} copy", ignore_errors=True)
            change(shutil.copytree(tmp_path / kind, copy))
        results = [client.verify(tmp_path / f"{kind} copy" / name) for kind in ("plain", "signed")]
        results.append(offline.verify(copy / name, public_key=key))
        return {
            result.reasons[-1].code if result.reasons else subject(result) for result in results
        }

    def add_file(folder):
        (folder / "added_tokens.json").write_text("{}")

    assert subject(client.verify(pushed)) == subject(client.verify(pushed.parent)) == "m:1"
    assert verdicts(lambda folder: (folder / ".gitignore").touch()) == {"m:1"}
    assert verdicts(add_file, "model.onnx") == {"m:1"}
    assert verdicts(add_file) == {"extra_file"}
    assert verdicts(lambda folder: (folder / "link").symlink_to(tmp_path)) == {"extra_file"}
    for name in ("", "model.onnx"):
        assert verdicts(lambda folder: (folder / "data").unlink(), name) == {"missing_file"}
        assert verdicts(lambda folder: (folder / "data").write_text("x"), name) == {"changed_file"}

    signed = tmp_path / "signed"
    assert codes(offline.verify(tmp_path / "plain", public_key=key)) == ["no_evidence"]
    assert codes(offline.verify(signed, public_key=key, model="other")) == ["other_model"]
    assert refusal(offline.verify, signed, public_key=pushed).code == "invalid_public_key"
    shutil.copy(samples.model(), signed / "other.onnx")
    assert codes(offline.verify(signed / "other.onnx", public_key=key)) == ["extra_file"]


def test_evidence_holds_what_the_publication_was_decided_on(inproc, samples, tmp_path):
    pipeline, reviewer = inproc.client("pipeline", "writer"), inproc.client("reviewer", "approver")
    reviewer.set_policy("m", {"approvals": {"production": 1}})
    pipeline.push("m", model := samples.model(), goldens=samples.goldens, publish="production")
    reviewer.approve("m", 1, "Looks right.")
    report = pipeline.report("m", 1)
    pipeline.pull_goldens("m", tmp_path / "goldens.zip")
    inproc.client("late", "approver").approve("m", 1)
    reviewer.set_policy("m", {"approvals": {"production": 2}})
    pipeline.check("m", 1)

    pipeline.pull("m", "production", tmp_path / "pulled", evidence=True)

    evidence = json.loads((tmp_path / "pulled/evidence.json").read_bytes())
    assert evidence["digest"] == f"sha256:{sha256(model.read_bytes())}"
    assert (evidence["report"]["id"], evidence["report"]["verdict"]) == (report.id, "passed")
    assert evidence["goldens"]["sha256"] == sha256((tmp_path / "goldens.zip").read_bytes())
    assert evidence["policy"] == {
        "revision": 1,
        "sha256": sha256(b'{"approvals":{"production":1}}'),
    }
    assert [(a["actor"], a["comment"]) for a in evidence["approvals"]] == [
        ("reviewer", "Looks right.")
    ]
    assert (evidence["publication"]["alias"], evidence["publication"]["version"]) == (
        "production",
        1,
    )
