"""A push and a pull carry only what the other side lacks. A proxy counts the bytes."""

import math
import os
import shutil
from functools import partial

import httpx
import pytest

from onnxgate import Client, Problem
from tests.support.models import Samples
from tests.support.released_client import released_package
from tests.support.retraining import LAYER_BYTES, LAYERS, ROW_BYTES, SIZE, trained
from tests.support.serving import contents, flip_a_byte, publish
from tests.support.whole_models import export, goldens_for, visible

#: Requests, answers and checksums: 1.5% of the model.
OVERHEAD = 60_000
#: The blocks of 512 bytes that a changed row can touch.
ROW_COST = ROW_BYTES + 512
ALL_LAYERS = LAYERS * LAYER_BYTES


@pytest.fixture
def proxied(proxy):
    """With parts of the default size."""
    with Client(proxy.url) as client:
        yield client


@pytest.fixture
def carried(proxy):
    def count(work, *arguments, **options):
        before = proxy.carried
        work(*arguments, **options)
        return proxy.carried - before

    return count


@pytest.fixture(scope="module")
def weekly(client, tmp_path_factory):
    """The files of the published versions of `weekly`: 2 changes one layer, and 3 is its rename."""
    samples = Samples(tmp_path_factory.mktemp("weekly"))
    for file in (trained(samples), trained(samples, layers=[3])):
        publish(client, "weekly", file, samples)
    client.edit("weekly", 2, rename={"x": "image"}, publish="production", allow_breaking=True)
    return {
        n: contents(client.pull("weekly", n, samples.folder / str(n)).parent) for n in (1, 2, 3)
    }


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ({}, {"layers": [2, 5]}, 2 * LAYER_BYTES),
        ({}, {"rows": 150, "producer": "it shifts every byte"}, 150 * ROW_COST),
        ({}, {"added_rows": 10, "rows": 20}, 30 * ROW_COST),
        ({}, {"rows": 50, "layers": range(LAYERS), "producer": "x"}, 50 * ROW_COST + ALL_LAYERS),
        ({"saving": "one data file"}, {"rows": 50, "layers": [0]}, 50 * ROW_COST + LAYER_BYTES),
        ({"saving": "a file per tensor"}, {"rows": 50, "layers": [0]}, 50 * ROW_COST + LAYER_BYTES),
        ({"saving": "one data file"}, {"saving": "inline"}, 0),
    ],
    ids=["layers", "rows", "new rows", "no equal chunk", "data file", "data files", "saved anew"],
)
def test_only_the_changed_weights_travel(
    client, proxied, carried, name, samples, tmp_path, before, after, changed
):
    client.push(name, old := trained(samples, **before))
    shutil.copytree(old.parent, folder := tmp_path / "pulled")
    new = trained(samples, **before | after)

    assert carried(proxied.push, name, new) < changed + OVERHEAD
    assert carried(proxied.pull, name, 2, folder) < changed + OVERHEAD
    assert contents(new.parent).items() <= contents(folder).items()


def test_unchanged_tensors_in_a_data_file_need_no_checksums(
    client, proxied, carried, name, samples, tmp_path
):
    old, new = (trained(samples, layers=layers, saving="one data file") for layers in ([], [0]))
    assert old.read_bytes() == new.read_bytes()
    for file in (old, new):
        client.push(name, file)
    client.pull(name, 1, tmp_path)
    assert carried(proxied.pull, name, 2, tmp_path) < LAYER_BYTES + SIZE * 4 / 512 / 2


def test_a_push_takes_chunks_from_any_version(client, proxied, carried, name, samples, tmp_path):
    client.push(name, trained(samples, seed=1))
    client.push(name, trained(samples, seed=2))
    file = trained(samples, seed=1, rows=10)

    assert carried(proxied.push, name, file) < 10 * ROW_COST + OVERHEAD
    assert client.pull(name, 3, tmp_path).read_bytes() == file.read_bytes()


def test_a_push_takes_nothing_from_another_model(weekly, client, proxied, carried, name, samples):
    client.push(name, samples.model())
    assert carried(proxied.push, name, trained(samples)) > SIZE


@pytest.mark.parametrize("how", ["pull", "sync", "fetch"])
def test_each_download_reuses_the_version_before(weekly, proxied, carried, tmp_path, cache, how):
    download = partial(getattr(proxied, how), "weekly")
    folder = [] if how == "fetch" else [tmp_path]
    download(1, *folder)

    for number, limit in {2: LAYER_BYTES + OVERHEAD, 3: 0.01 * SIZE}.items():
        assert carried(download, number, *folder) < limit
        assert weekly[number]["model.onnx"] in contents((folder or [cache])[0]).values()


def test_a_pull_into_an_empty_folder_reuses_the_cache(weekly, client, proxied, carried, tmp_path):
    client.fetch("weekly", 1)
    assert carried(proxied.pull, "weekly", 2, tmp_path) < LAYER_BYTES + OVERHEAD
    assert contents(tmp_path) == weekly[2]


@pytest.mark.parametrize("how", ["pull", "sync", "fetch"])
def test_what_the_released_client_wrote_is_reused(weekly, server, proxied, carried, tmp_path, how):
    folder = [] if how == "fetch" else [tmp_path]
    with released_package().Client(server.url) as released:
        getattr(released, how)("weekly", 1, *folder)
    assert carried(getattr(proxied, how), "weekly", 2, *folder) < LAYER_BYTES + OVERHEAD


def test_weights_that_an_edit_made_are_reused(client, proxied, carried, name, samples, tmp_path):
    for file in (trained(samples), trained(samples, layers=[1])):
        client.push(name, file, steps=[{"op": "to_float16"}])
    client.edit(name, 4, rename={"x": "a_longer_name"})
    client.pull(name, 2, folder := tmp_path / "pulled")

    assert carried(proxied.pull, name, 4, folder) < LAYER_BYTES / 2 + OVERHEAD
    assert carried(proxied.pull, name, 5, folder) < 0.02 * SIZE / 2
    assert contents(folder) == contents(client.pull(name, 5, tmp_path / "whole").parent)


def test_several_graphs_and_companions_are_reused(
    client, proxied, carried, name, samples, tmp_path
):
    vocabulary = os.urandom(2**20)
    files = {
        "onnx/encoder.onnx": trained(samples, 1),
        "onnx/decoder.onnx": trained(samples, 2),
        "tokenizer.json": os.urandom(2**19),
        "vocab.bin": vocabulary,
    }
    options = {"all_files": True, "publish": "production", "allow_breaking": True}
    goldens = goldens_for(samples, "encoder", "decoder")
    client.push(name, export(samples, files), goldens=goldens, **options)
    client.pull(name, 1, pulled := tmp_path / "pulled")
    client.sync(name, 1, synced := tmp_path / "synced")
    files["onnx/decoder.onnx"] = trained(samples, 2, layers=[0])
    files["vocab.bin"] = vocabulary + b"one more token"
    new = export(samples, files)

    assert carried(proxied.push, name, new, **options) < LAYER_BYTES + OVERHEAD
    assert carried(proxied.pull, name, 2, pulled) < LAYER_BYTES + OVERHEAD
    assert carried(proxied.sync, name, 2, synced) < LAYER_BYTES + OVERHEAD
    assert visible(pulled) == contents(new)
    assert set(contents(new).values()) <= set(contents(synced).values())


def cut_off(proxy, after, work):
    proxy.total = proxy.carried + after
    with pytest.raises(Problem, match=r"Cannot reach|stopped at"):
        work()
    proxy.total = math.inf


def test_a_push_and_a_pull_that_are_cut_off_half_way_resume(
    client, proxy, proxied, carried, name, samples, tmp_path, cache
):
    client.push(name, old := trained(samples))
    client.pull(name, 1, folder := tmp_path / "pulled")
    new, changed = trained(samples, layers=[0, 2, 4, 6]), 4 * LAYER_BYTES
    push, pull = partial(proxied.push, name, new), partial(proxied.pull, name, 2, folder)

    cut_off(proxy, changed // 2, push)
    assert carried(push) < changed * (1 / 2 + 1 / 8) + OVERHEAD
    cut_off(proxy, changed // 2, pull)
    assert (folder / "model.onnx").read_bytes() == old.read_bytes()
    assert carried(pull) < changed / 2 + OVERHEAD
    assert contents(folder) == contents(new.parent)
    assert contents(cache) == {}


def test_transfers_get_through_a_connection_that_keeps_breaking(
    client, proxy, proxied, name, samples, tmp_path
):
    client.push(name, trained(samples))
    client.pull(name, 1, tmp_path)
    new, proxy.each = trained(samples, layers=[0, 1], rows=100), 200_000
    proxied.push(name, new)
    proxied.pull(name, 2, tmp_path)

    assert proxy.cuts >= 6
    assert proxy.carried < SIZE * 2 / 3
    assert contents(tmp_path) == contents(new.parent)


def test_a_pull_repairs_a_damaged_file_with_few_bytes(weekly, client, proxied, carried, tmp_path):
    flip_a_byte(client.pull("weekly", 1, tmp_path))
    assert carried(proxied.pull, "weekly", 1, tmp_path) < OVERHEAD
    assert contents(tmp_path) == weekly[1]


@pytest.mark.parametrize("harm", [flip_a_byte, os.unlink, lambda file: os.truncate(file, 2**20)])
def test_a_pull_is_right_if_the_old_file_changes_after_the_plan(weekly, proxied, tmp_path, harm):
    pending = [proxied.pull("weekly", 1, tmp_path)]

    def at_the_first_byte(task, done, total):
        if done and pending:
            harm(pending.pop())

    proxied._connection.progress = at_the_first_byte
    proxied.pull("weekly", 2, tmp_path)
    assert not pending
    assert contents(tmp_path) == weekly[2]


def test_a_first_push_asks_once_and_a_small_file_never(proxied, name, samples, tmp_path):
    routes = []
    proxied._connection.http.event_hooks["request"].append(
        lambda request: request.method != "GET" and routes.append(request.url.path.split("/")[-1])
    )
    proxied.push(name, trained(samples))
    proxied.pull(name, 1, tmp_path)
    assert routes == ["chunks", "uploads", "versions"]

    routes.clear()
    proxied.push(name, samples.model())
    proxied.pull(name, 2, tmp_path)
    assert routes == ["uploads", "versions"]


@pytest.mark.parametrize("lacks", [("/chunks",), ("/ranges/", "/checksums/", "delta=")])
def test_everything_is_sent_to_a_server_without_the_routes(proxied, name, samples, tmp_path, lacks):
    """Behind a load balancer, during an upgrade, it may be only some of the processes."""

    def as_the_release_does(request):
        if any(part in str(request.url) for part in lacks):
            unknown = "delta=" in str(request.url)
            url = request.url
            request.url = (
                url.copy_add_param("x", 1) if unknown else httpx.URL(url, path="/api/v1/x")
            )

    proxied._connection.http.event_hooks["request"].append(as_the_release_does)
    proxied.push(name, trained(samples))
    proxied.pull(name, 1, tmp_path)
    proxied.push(name, new := trained(samples, layers=[0]))
    assert proxied.pull(name, 2, tmp_path).read_bytes() == new.read_bytes()
