"""An upload must give the outputs of its training framework, whatever the tolerances allow."""

import numpy as np
import pytest

from onnxgate.registry import Registry
from onnxgate.registry.maintenance.backups import back_up, restore
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.registry.maintenance.gc import collect
from onnxgate.settings import Settings
from tests.support.in_process import InProcessRegistry
from tests.support.models import FEED, WEIGHT, checks_of
from tests.support.whole_models import export, goldens_for

pytestmark = pytest.mark.slow

TRUE = {"x": FEED, "y": FEED @ WEIGHT}
FLOAT16 = [{"op": "to_float16"}]


def outcome(client, job):
    return checks_of(client, job)["reference"].outcome


def test_a_pytorch_export_whose_logits_are_50_times_the_frameworks_is_not_published(
    inproc, tmp_path
):
    torch = pytest.importorskip("torch")

    class Classifier(torch.nn.Module):
        """Tracing keeps the branch that the example input takes."""

        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 2)

        def forward(self, x):
            logits = self.linear(x)
            return logits / 50 if x.abs().max() > 0 else logits

    torch.manual_seed(0)
    net, x = Classifier(), torch.randn(200, 4)
    labels = (x[:, 0] > x[:, 1]).long()
    optimizer = torch.optim.SGD(net.linear.parameters(), lr=1)
    for _ in range(50):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net.linear(x), labels).backward()
        optimizer.step()

    def exported(example, name):
        names = {"input_names": ["x"], "output_names": ["logits"]}
        with pytest.warns(Warning, match="(?i)trace|legacy|deprecat|removed"):
            torch.onnx.export(
                net.eval(), (example,), path := tmp_path / name, dynamo=False,
                dynamic_axes={"x": {0: "batch"}, "logits": {0: "batch"}}, **names,
            )  # fmt: skip
        return path

    client, reference = inproc.client(), {"x": x, "logits": net(x)}
    sound, faulty = exported(x, "sound.onnx"), exported(torch.zeros(1, 4), "faulty.onnx")
    client.set_policy("m", {"tolerances": {"logits": {"min_accuracy": 0.9}}})
    goldens = {"x": x, "labels": labels}
    first = client.push("m", sound, goldens=goldens, reference=reference, publish="production")
    second = client.push("m", faulty, reference=reference, publish="production")

    checks = checks_of(client, second)
    assert (first.verdict, outcome(client, first)) == ("passed", "pass")
    assert (checks["regression"].outcome, checks["reference"].outcome) == ("pass", "fail")
    assert checks["reference"].details["max_abs_error"] == pytest.approx(
        49 * net(x).abs().max().item(), rel=1e-4
    )
    assert client.version("m", "production").version == 1


def test_a_reference_changes_no_goldens_and_stays_for_later_checks(inproc, samples):
    admin, writer = inproc.client("ana", "admin"), inproc.client("ci", "writer")
    admin.push("m", samples.model(), goldens=samples.goldens, publish="production")
    admin.set_policy("m", {"tolerances": {"y": {"min_cosine": 0.99}}})
    file = samples.model(scale=1.01)

    assert outcome(admin, writer.push("m", file, reference=samples.npz(**TRUE))) == "fail"
    assert writer.push("m", file).verdict == writer.check("m", 2).verdict == "failed"
    assert len(admin.goldens("m")) == 1

    loose = {"tolerances": {"y": {"min_cosine": 0.99}}, "checks": {"reference": {"rtol": 0.02}}}
    admin.set_policy("m", loose)
    assert writer.check("m", 2).verdict == "passed"


def test_edits_inherit_the_reference_and_cannot_hide_a_failure(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"tolerances": {"*": {"min_cosine": 0.99}}})
    renamed = client.push(
        "m", samples.model(), goldens=samples.goldens, reference=TRUE, rename={"y": "z"}
    )
    halved = client.edit("m", renamed.version, FLOAT16)
    again = client.edit("m", halved.version, rename={"x": "image"})
    assert [outcome(client, job) for job in (renamed, halved, again)] == ["pass", "skip", "skip"]

    faulty = client.push("m", samples.model(scale=50), reference=TRUE).version
    for steps in ([{"op": "rename", "names": {"x": "y", "y": "x"}}], FLOAT16):
        assert outcome(client, client.edit("m", faulty, steps)) == "fail"


def test_only_an_approver_replaces_a_reference_which_makes_reports_stale(inproc, samples):
    approver, writer = inproc.client("ana", "approver"), inproc.client("ci", "writer")
    file, wrong = samples.model(), TRUE | {"y": TRUE["y"] + 1}
    writer.push("m", file, goldens=samples.goldens, reference=wrong, rename={"y": "z"})

    assert writer.push("m", file, reference=wrong).result["reference"]["changed"] is False
    refused = writer.push("m", file, reference=TRUE)
    assert (refused.error.code, writer.version("m", 1).status) == ("approver_required", "failed")

    assert approver.push("m", file, reference=TRUE).verdict == "passed"
    assert writer.version("m", 2).status == "stale"
    assert writer.check("m", 2).verdict == "passed"
    assert [event.actor for event in writer.events("m", kind="reference.changed")] == ["ana", "ci"]


def test_a_required_reference_is_required_of_edits_too_and_can_be_sent_later(inproc, samples):
    client, file = inproc.client(), samples.model()
    client.set_policy("m", {"checks": {"reference": {"required": True}}})

    assert outcome(client, client.push("m", file, goldens=samples.goldens)) == "fail"
    assert outcome(client, client.edit("m", 1, FLOAT16)) == "fail"
    assert client.push("m", file, reference=TRUE).verdict == "passed"


@pytest.mark.parametrize(
    ("reference", "message"),
    [({"x": FEED}, "has only inputs"), (TRUE | {"logits": FEED}, "`logits`, which is not an")],
)
def test_a_reference_that_cannot_be_compared_is_refused(inproc, samples, reference, message):
    client = inproc.client()
    client.set_policy("m", {"tolerances": {"y": {"min_cosine": 0.99}}})
    client.push("m", samples.model(), goldens=samples.goldens)
    job = client.push("m", samples.model(scale=50), reference=reference, publish="production")
    assert (job.error.code, job.verdict) == ("bad_reference", None)
    assert (client.version("m", 2).status, job.publication.state) == ("error", "refused")
    assert message in job.error.detail


def test_each_of_several_graphs_has_its_own_reference(inproc, samples):
    def outcomes(job):
        checks = client.report("m", job.version).checks
        return {check.graph: check.outcome for check in checks if check.name == "reference"}

    client, graphs = inproc.client(), export(samples, {"encoder.onnx": 1, "decoder.onnx": 2})
    client.set_policy("m", {"checks": {"reference": {"required": True}}})
    one = export(samples, {"encoder/case.npz": samples.npz(**TRUE)})
    job = client.push(
        "m", graphs, goldens=goldens_for(samples, "encoder", "decoder"), reference=one
    )
    assert outcomes(job) == {"encoder": "pass", "decoder": "fail"}

    doubled = TRUE | {"y": 2 * TRUE["y"]}
    assert client.push("m", graphs, reference=doubled, graph="decoder").verdict == "passed"
    renamed = client.edit("m", 1, rename={"y": "scores"}, graph="decoder")
    assert outcomes(renamed) == {"encoder": "pass", "decoder": "pass"}


def test_a_reference_can_be_a_table_and_the_row_that_differs_is_named(inproc, samples):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = x @ WEIGHT
    y[149, 1] += 0.1
    header = "x_0,x_1,x_2,y_0,y_1,y_2"
    np.savetxt(table := samples.folder / "t.csv", np.c_[x, y], "%.6f", ",", header=header)
    client = inproc.client()
    job = client.push("m", samples.model(), goldens=samples.goldens, reference=table)
    assert "`row_150`" in checks_of(client, job)["reference"].message


def test_a_reference_can_be_a_field_of_a_multipart_push(inproc, samples):
    files = {"file": samples.model(scale=2), "reference": samples.npz(**TRUE)}
    files = {field: (path.name, path.read_bytes()) for field, path in files.items()}
    answer = inproc.http().post("/models/m/versions", files=files)
    client = inproc.client()
    assert outcome(client, client.wait(answer.json()["id"])) == "fail"


def test_a_reference_is_kept_verified_and_backed_up_as_long_as_a_version_uses_it(
    inproc_each_db, samples, sandbox, tmp_path
):
    client, registry = inproc_each_db.client(), inproc_each_db.registry
    reference = {"x": np.float32([[7, 8, 9]]), "y": np.float32([[7, 8, 9]]) @ WEIGHT}
    client.push(
        "m", samples.model(), goldens=samples.goldens, reference=reference, standardize=True
    )
    [digest] = client.report("m", 2).references.values()
    [blob] = registry.settings.data_dir.glob(f"blobs/*/{digest}")
    client.delete_version("m", 1)
    collect(registry)

    back_up(registry, tmp_path / "backup")
    copy = Registry(Settings(data_dir=tmp_path / "copy"))
    restore(copy, tmp_path / "backup")
    copy.database.engine.dispose()
    with InProcessRegistry(tmp_path / "copy", sandbox) as restored:
        assert outcome(restored.client(), restored.client().check("m", 2)) == "pass"

    blob.chmod(0o600)
    blob.write_bytes(blob.read_bytes()[::-1])
    [damage] = verify(registry).damage
    assert [(file.path, file.number) for file in damage.affects] == [("reference.zip", 2)]
    assert client.check("m", 2).error.code == "damaged_blob"

    client.delete_version("m", 2)
    collect(registry)
    assert not blob.exists()
