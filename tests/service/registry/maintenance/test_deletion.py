from datetime import timedelta

import pytest
from sqlalchemy import update

from onnxgate.registry import Registry
from onnxgate.registry.jobs import inputs
from onnxgate.registry.maintenance.backups import back_up, restore
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.registry.maintenance.gc import collect
from onnxgate.settings import Settings
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Version
from tests.support.in_process import InProcessRegistry
from tests.support.models import checks_of
from tests.support.refusals import refusal
from tests.support.serving import heavy
from tests.support.storage import WIDE_FEED, codes, pulled, wide_model
from tests.support.team import APPROVALS, Team
from tests.support.whole_models import export, visible


def test_what_is_served_and_what_a_rollback_needs_cannot_be_deleted(inproc_each_db, samples):
    client = inproc_each_db.client()
    for _ in range(4):
        client.push("ocr", samples.model(), goldens=samples.goldens, publish="production")

    assert codes(refusal(client.delete_version, "ocr", 4)) == ["version_is_served"]
    assert codes(refusal(client.delete_version, "ocr", 3)) == ["rollback_target"]
    client.delete_version("ocr", 2)

    assert [version.version for version in client.history("ocr")] == [4, 3, 1]
    assert "was deleted" in refusal(client.version, "ocr", 2).detail
    assert [client.rollback("ocr", "production").version for _ in range(2)] == [3, 1]
    assert [event.version for event in client.events(kind="version.deleted")] == [2]


def test_a_version_that_a_job_uses_cannot_be_deleted(inproc, samples):
    client = inproc.client()
    client.push("ocr", samples.model(), goldens=samples.goldens)
    job = client.edit("ocr", 1, rename={"x": "image"}, wait=False)

    assert job.id in refusal(client.delete_version, "ocr", 1).detail
    client.wait(job)
    client.delete_version("ocr", 1)


def test_a_child_outlives_the_parent_that_held_its_weights_and_goldens(inproc, samples, tmp_path):
    client = inproc.client()
    client.push("ocr", wide_model(samples), goldens=samples.npz(x=WIDE_FEED), rename={"x": "image"})
    before = pulled(client, "ocr", 2, tmp_path / "before")

    client.delete_version("ocr", 1)
    collect(inproc.registry)

    job = client.check("ocr", 2, publish="production")
    checks = checks_of(client, job)
    assert checks["regression"].outcome == "pass"
    assert job.publication.state == "published"
    assert pulled(client, "ocr", 2, tmp_path) == before
    assert client.edit("ocr", 2, rename={"y": "scores"}).verdict == "passed"


@pytest.mark.slow
def test_several_graphs_outlive_their_upload_and_a_restore(inproc, samples, sandbox, tmp_path):
    client, graph = inproc.client(), heavy(samples.folder, external="weights")
    files = {"a/encoder.onnx": graph, "a/weights": graph.parent / "weights", "vocab.txt": "a b"}
    client.push("m", export(samples, files | {"b/decoder.onnx": 1}), goldens="generate")
    options = {"graph": "decoder", "rename": {"x": "ids"}, "publish": "production"}
    client.push("m", export(samples, files | {"b/decoder.onnx": 1}), **options)
    before = visible(client.pull("m", 3, tmp_path / "before"))

    for number in (1, 2):
        client.delete_version("m", number)
    collect(inproc.registry)
    back_up(inproc.registry, tmp_path / "backup")
    restore(Registry(Settings(data_dir=tmp_path / "data")), tmp_path / "backup")

    with InProcessRegistry(tmp_path / "data", sandbox) as restored:
        client = restored.client()
        assert visible(client.pull("m", "production", tmp_path / "after")) == before
        assert verify(restored.registry).clean
        assert client.check("m", 3).verdict == "passed"
        assert client.edit("m", 3, rename={"y": "hidden"}, graph="encoder").verdict == "passed"


def test_deleting_does_not_launder_a_withdrawn_version(inproc, samples):
    client, file = inproc.client(), samples.model()
    client.push("ocr", file, goldens=samples.goldens)
    client.withdraw("ocr", 1, "It leaks training data.")
    client.delete_version("ocr", 1)

    job = client.push("ocr", file, publish="production")

    assert (job.version, job.publication.state) == (2, "refused")
    assert "It leaks training data." in job.publication.reasons[0].detail


def test_a_rejection_outlives_deletion_and_can_still_be_lifted(inproc, samples):
    pipeline, reviewer = inproc.client("pipeline", "writer"), inproc.client("reviewer", "admin")
    pipeline.push("ocr", file := samples.model(), goldens=samples.goldens)
    reviewer.reject("ocr", 1, "Not yet.")
    reviewer.delete_version("ocr", 1)

    assert pipeline.push("ocr", file, publish="production").publication.state == "refused"
    reviewer.lift_rejection("ocr", 1)
    assert pipeline.publish("ocr", 2, "production").version == 2


def test_deleting_refuses_a_publication_that_awaited_approval(inproc, samples):
    admin = inproc.client("operator", "admin")
    admin.push("ocr", samples.model(), goldens=samples.goldens)
    admin.set_policy("ocr", {"approvals": {"production": 1}})
    job = admin.check("ocr", 1, publish="production")
    assert job.publication.state == "awaiting_approval"

    admin.delete_version("ocr", 1)

    assert admin.job(job.id).publication.state == "refused"


def test_a_push_whose_earlier_copy_is_deleted_meanwhile_makes_a_new_version(
    inproc, samples, monkeypatch
):
    client, file = inproc.client(), samples.model()
    client.push("ocr", file, goldens=samples.goldens)
    read_facts = inputs.stored_files

    def then_delete(*arguments):
        monkeypatch.undo()
        facts = read_facts(*arguments)
        client.delete_version("ocr", 1)
        return facts

    monkeypatch.setattr(inputs, "stored_files", then_delete)
    job = client.push("ocr", file)
    job = client.wait(job)

    assert (job.version, job.verdict, job.attempts) == (2, "passed", 2)


def test_only_an_admin_within_reach_deletes_and_only_by_number(inproc, samples):
    admin = inproc.client("operator", "admin", models="ocr")
    admin.push("ocr", samples.model(), goldens=samples.goldens)

    assert refusal(inproc.client("reviewer", "approver").delete_version, "ocr", 1).status == 403
    assert (
        refusal(inproc.client("other", "admin", models="x").delete_version, "ocr", 1).status == 403
    )
    assert admin.http.delete("/models/ocr/versions/latest").json()["code"] == "number_required"
    assert admin.http.delete("/models/ocr/versions/1").status_code == 204
    assert admin.http.delete("/models/ocr/versions/1").status_code == 404


def test_the_command_deletes(client, cli, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens)

    assert cli("delete", name).returncode == 2
    assert cli("delete", f"{name}:1").returncode == 0
    assert client.history(name) == []


def test_deleting_by_age_keeps_all_that_is_still_needed(inproc_each_db, samples):
    team = Team(inproc_each_db, samples)
    team.push()
    team.release(4)
    team.pipeline.rollback("m", "production")
    team.reviewer.set_policy("m", APPROVALS)
    team.push(publish="production")
    for _ in range(3):
        team.push()
    team.pipeline.check("m", 8, wait=False)
    with inproc_each_db.registry.write() as session:
        old = update(Version).where(Version.number < 9)
        session.execute(old.values(created_at=now() - timedelta(days=91)))

    assert team.admin.delete_unpublished("m", "92d").deleted == []
    plan = team.admin.delete_unpublished("m", "90d", dry_run=True)
    assert len(team.admin.history("m")) == 9
    done = team.admin.delete_unpublished("m", "90d")

    assert plan.deleted == done.deleted == [5, 7]
    assert {kept.version: kept.code for kept in done.kept} == {
        1: "control",
        2: "rollback_target",
        3: "rollback_target",
        4: "version_is_served",
        6: "awaiting_approval",
        8: "version_in_use",
    }
    assert [version.version for version in team.admin.history("m")] == [9, 8, 6, 4, 3, 2, 1]


def test_a_deleted_models_name_keeps_its_withdrawals_rejections_and_numbers(
    inproc_each_db, samples
):
    team, registry = Team(inproc_each_db, samples), inproc_each_db.registry
    team.reviewer.set_policy("m", {"checks": {"size": {"max_bytes": "1MB"}}})
    files = [samples.model() for _ in range(3)]
    for file in files:
        team.push(file, publish="production")
    team.pipeline.withdraw("m", 1, "leaks")
    team.reviewer.reject("m", 2)
    queued = team.pipeline.check("m", 3, wait=False)
    assert codes(refusal(team.admin.delete_model, "m")) == ["version_is_served", "version_in_use"]
    team.pipeline.cancel(queued.id)
    team.pipeline.unpublish("m", "production")

    team.admin.delete_model("m")

    assert team.admin.models() == team.admin.find() == []
    for call in (team.admin.model, team.admin.policy, team.admin.delete_model):
        assert refusal(call, "m").code == "model_not_found"
    assert len(team.admin.events("m", kind="version.deleted")) == 3
    collect(registry)
    assert not [
        path for path in (registry.settings.data_dir / "blobs").rglob("*") if path.is_file()
    ]
    jobs = [team.push(file, publish="production") for file in files]
    assert [(job.version, team.outcome(job)) for job in jobs] == [
        (4, ("refused", ["withdrawn"])),
        (5, ("refused", ["rejected"])),
        (6, ("published", [])),
    ]
    assert team.admin.policy("m") == {}
    assert verify(registry, quick=True).clean


def test_the_commands_take_a_bad_first_release_out_and_tidy_up(client, cli, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens, publish="production")
    client.publish(name, 1, "prodution")
    client.push(name, samples.model(2))

    pulled = cli("pull", name, cwd=samples.folder)
    assert (pulled.returncode, f"Warning: {name}:2 failed the gate" in pulled.stderr) == (0, True)
    assert "serves nothing" in cli("unpublish", f"{name}@prodution").stdout
    withdrawn = cli("withdraw", f"{name}:1", "--reason", "leaks", "--rollback", "--unpublish")
    assert f"{name}@production serves nothing" in withdrawn.stdout
    assert "was withdrawn (leaks)" in cli("pull", f"{name}:1", cwd=samples.folder).stderr
    assert cli("delete", name, "--unpublished").returncode == 2
    planned = cli("delete", name, "--unpublished", "--older-than", "0s", "--dry-run")
    assert f"Would delete 1 version of {name}: 2." in planned.stdout
    assert cli("delete-model", name).returncode == 0
    assert client.models(name) == []
