import hashlib
import os
from contextlib import closing

import pytest

from onnxgate.domain.errors import Unavailable
from onnxgate.registry import Registry
from onnxgate.registry.maintenance.fsck import verify
from onnxgate.registry.maintenance.gc import collect
from onnxgate.settings import Settings
from onnxgate.store.storage import open_storage
from onnxgate.store.storage.base import blob_key
from onnxgate_workers.worker.tasks import run_queued_jobs
from tests.support.in_process import InProcessRegistry
from tests.support.receivers import Receiver
from tests.support.refusals import refusal
from tests.support.retraining import trained
from tests.support.seaweed import aws_settings
from tests.support.storage import WIDE_FEED, flipped, pulled, stored_files, wide_model


@pytest.fixture
def url(relay, name):
    return f"s3://models/{name}"


@pytest.fixture
def inproc_on_s3(url, tmp_path, sandbox):
    with InProcessRegistry(tmp_path / "api", sandbox, storage_url=url, max_attempts=1) as inproc:
        yield inproc


def put_blob(storage, folder, content):
    key = blob_key(hashlib.sha256(content).hexdigest())
    (source := folder / os.urandom(4).hex()).write_bytes(content)
    storage.put(key, source)
    return key


def test_scattered_rows_are_copied_and_fetched_in_few_requests(inproc_on_s3, samples, tmp_path):
    client, new, sent, reads = inproc_on_s3.client(), trained(samples, rows=200), [], []
    client.push("m", trained(samples))
    client.pull("m", 1, tmp_path / "pulled")
    client.http.event_hooks["response"].append(
        lambda answer: sent.extend(
            int(each.headers.get("Content-Length", 0)) for each in (answer, answer.request)
        )
    )
    events = inproc_on_s3.registry.storage._client.meta.events
    events.register("before-call.s3.GetObject", lambda **_: reads.append(1))

    client.push("m", new)

    assert client.pull("m", 2, tmp_path / "pulled").read_bytes() == new.read_bytes()
    assert sum(sent) < 2 * 0.12 * new.stat().st_size
    assert 0 < len(reads) < 50


def test_workers_that_share_no_disk_push_edit_and_publish(
    url, tmp_path, sandbox, samples, postgres
):
    shared = {"storage_url": url, "database_url": postgres.new_database()}
    file = wide_model(samples)

    def work_on(machine):
        registry = Registry(Settings(data_dir=tmp_path / machine, **shared))
        run_queued_jobs(registry, sandbox, lambda: False)
        registry.database.engine.dispose()

    with InProcessRegistry(tmp_path / "api", sandbox, **shared) as inproc:
        client = inproc.client()
        client.push("ocr", file, goldens=samples.npz(x=WIDE_FEED), wait=False)
        work_on("first")
        edit = client.edit("ocr", 1, rename={"x": "image"}, publish="production", wait=False)
        work_on("second")

        assert client.job(edit.id).publication.state == "published"
        assert pulled(client, "ocr", 1, tmp_path) == file.read_bytes()
        assert b"image" in pulled(client, "ocr", "production", tmp_path)
        part = inproc.http().get(
            "/models/ocr/versions/1/files/model.onnx", headers={"Range": "bytes=100-4099"}
        )
        assert part.content == file.read_bytes()[100:4100]
        assert not any(stored_files(tmp_path / machine) for machine in ("api", "first", "second"))
        assert not list(inproc.registry.storage.entries("incoming/"))


def test_the_cache_keeps_within_its_size_and_takes_nothing_from_a_job(url, relay, tmp_path):
    storage = open_storage(Settings(data_dir=tmp_path, storage_url=url, cache_bytes=250_000))
    contents = [os.urandom(100_000) for _ in range(4)] + [os.urandom(300_000)]
    keys = [put_blob(storage, tmp_path, content) for content in contents]
    for folder in ("job", "later"):
        (tmp_path / folder).mkdir()

    fetched = [storage.fetch(key, tmp_path / "job") for key in keys]

    assert [path.read_bytes() for path in fetched] == contents
    assert [path.name for path in fetched] == [key.rpartition("/")[2] for key in keys]
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) == 200_000
    before = relay.received
    assert storage.fetch(keys[3], tmp_path / "later").read_bytes() == contents[3]
    assert relay.received - before < 10_000


def test_a_damaged_copy_in_the_cache_is_fetched_again(url, tmp_path):
    storage = open_storage(Settings(data_dir=tmp_path, storage_url=url))
    key = put_blob(storage, tmp_path, content := os.urandom(1000))
    [copy] = (tmp_path / "cache").iterdir()
    copy.write_bytes(flipped(content, 5))

    assert storage.fetch(key, tmp_path).read_bytes() == content


def test_a_large_object_goes_in_parts_and_comes_back_whole(url, tmp_path):
    storage = open_storage(Settings(data_dir=tmp_path, storage_url=url, cache_bytes=1))
    key = put_blob(storage, tmp_path, content := os.urandom(17 * 2**20))

    assert storage.fetch(key, tmp_path).read_bytes() == content
    assert b"".join(storage.read(key, 2**23 - 5, 10)) == content[2**23 - 5 : 2**23 + 5]
    for offset in (len(content) - 5, len(content) + 5):
        assert refusal(list, storage.read(key, offset, 10)).code == "damaged_blob"


def test_a_good_copy_in_the_cache_does_not_hide_damage_in_the_bucket(
    inproc_on_s3, seaweed, samples, name, tmp_path
):
    client, file = inproc_on_s3.client(), samples.model()
    client.push("ocr", file, goldens=samples.goldens)
    key = blob_key(hashlib.sha256(file.read_bytes()).hexdigest())
    seaweed.s3.put_object(Bucket="models", Key=f"{name}/{key}", Body=flipped(file.read_bytes(), -3))

    assert client.check("ocr", 1).error.code == "damaged_blob"
    assert [damage.key for damage in verify(inproc_on_s3.registry).damage] == [key]
    assert client.push("ocr", file).verdict == "passed"
    assert pulled(client, "ocr", 1, tmp_path) == file.read_bytes()
    assert verify(inproc_on_s3.registry).clean


def test_gc_frees_a_deleted_version_and_nothing_beside_the_prefix(
    inproc_on_s3, seaweed, samples, name
):
    client, files = inproc_on_s3.client(), [samples.model(), samples.model(2)]
    for file in files:
        client.push("ocr", file, goldens=samples.goldens)
    keys = [blob_key(hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
    seaweed.s3.put_object(Bucket="models", Key=f"{name}-other/{keys[1]}", Body=b"theirs")
    client.delete_version("ocr", 2)

    collect(inproc_on_s3.registry)

    listed = seaweed.s3.list_objects_v2(Bucket="models", Prefix=name)["Contents"]
    left = {each["Key"] for each in listed}
    assert {f"{name}/{keys[0]}", f"{name}-other/{keys[1]}"} <= left
    assert f"{name}/{keys[1]}" not in left


def test_an_outage_requeues_the_job_and_leaves_no_verdict(inproc_on_s3, relay, samples):
    client, http = inproc_on_s3.client(), inproc_on_s3.http()
    client.push("ocr", samples.model(), goldens=samples.goldens)
    job = client.check("ocr", 1, wait=False)

    relay.is_up = False
    inproc_on_s3.work()
    assert client.job(job.id).state == "queued"
    assert http.get("http://127.0.0.1/readyz").json()["code"] == "storage_unavailable"
    with pytest.raises(Unavailable):
        inproc_on_s3.registry.storage.probe()

    relay.is_up = True
    assert client.wait(job).verdict == "passed"
    assert [report.verdict for report in client.reports("ocr", 1)] == ["passed", "passed"]


@pytest.mark.parametrize("bucket", ["models", "absent"])
def test_wrong_settings_are_a_refusal_and_no_outage(relay, tmp_path, monkeypatch, bucket):
    if bucket == "models":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    storage = open_storage(Settings(data_dir=tmp_path, storage_url=f"s3://{bucket}"))

    problem = refusal(storage.probe)

    assert problem.code == "storage_refused"
    assert bucket in problem.detail


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": ""}, "missing: AWS_SECRET_ACCESS_KEY"),
        ({"AWS_PROFILE": "mistyped"}, "(mistyped) could not be found"),
        ({"AWS_ENDPOINT_URL_S3": "no url"}, "Invalid endpoint"),
    ],
)
def test_incomplete_settings_are_refused_by_name(url, tmp_path, monkeypatch, variables, cause):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    problem = refusal(open_storage(Settings(data_dir=tmp_path, storage_url=url)).size, "blobs/x")
    assert (problem.code, cause in problem.detail) == ("storage_refused", True)


def test_a_missing_bucket_is_not_taken_for_a_missing_object(url, tmp_path):
    def fetch(storage_url):
        storage = open_storage(Settings(data_dir=tmp_path, storage_url=storage_url))
        return refusal(storage.fetch, "blobs/x", tmp_path)

    assert fetch(url).code == "damaged_blob"
    assert "(NoSuchBucket)" in fetch("s3://absent").detail


def expired_token(request):
    request.answer(400, b"<Error><Code>ExpiredToken</Code></Error>")


def broken_download(request):
    request.send_response(200)
    request.send_header("Content-Length", 1000)
    request.send_header("ETag", '"e"')
    request.end_headers()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "cause"), [(expired_token, "token has expired"), (broken_download, "not answer")]
)
def test_what_may_pass_is_an_outage(tmp_path, monkeypatch, reply, cause):
    with closing(Receiver(reply)) as bucket:
        for variable, value in aws_settings(bucket.server_port).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        storage = open_storage(Settings(data_dir=tmp_path, storage_url="s3://models"))
        with pytest.raises(Unavailable, match=cause):
            storage.fetch("blobs/x", tmp_path)
