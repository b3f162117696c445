"""A model repository follows the aliases, and is loadable at every moment."""

import errno
import json
import math
import os
import re
from pathlib import Path

import pytest

from onnxgate import Problem
from tests.support.released_client import released_client
from tests.support.servers import ONNXGATE, Process, environment, eventually
from tests.support.serving import contents, damage_largest_blob, flip_a_byte, heavy, publish


def served(folder):
    """The version that a server would choose: the config's, or else the highest."""
    if (config := folder / "config.pbtxt").exists():
        return int(re.search(r"versions: \[(\d+)\]", config.read_text())[1])
    return max((int(each.name) for each in folder.glob("[0-9]*")), default=None)


def versions_in(folder):
    return {int(each.name) for each in folder.glob("[0-9]*")}


@pytest.mark.parametrize(("layout", "subfolder"), [("triton", "model.onnx"), ("openvino", "")])
def test_every_state_on_the_way_serves_a_whole_version(
    inproc, samples, tmp_path, monkeypatch, layout, subfolder
):
    client, folder = inproc.client(), tmp_path / "ocr"
    files = {number: heavy(samples.folder, number, external="weights.bin") for number in (1, 2)}
    whole = {number: contents(file.parent) for number, file in files.items()}
    states = []

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            result = original(*arguments, **options)
            assert {path for path in tmp_path.iterdir() if path.is_dir()} <= {folder}
            if folder.exists():
                assert (folder / "config.pbtxt").exists() == (layout == "triton")
                states.append(served(folder))
                for present in {states[-1], *(int(p.name) for p in folder.glob("[0-9]*"))}:
                    assert contents(folder / str(present) / subfolder) == whole[present]
            return result

        monkeypatch.setattr(owner, name, watched)

    def sync():
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
            watch(os, name)
        result = client.sync("ocr", "production", tmp_path, layout)
        monkeypatch.undo()
        assert [p.name for p in tmp_path.iterdir()] == ["ocr"]
        assert not list(tmp_path.parent.glob(".onnxgate*")) + list(folder.glob(".onnxgate?*"))
        fallback = {1} if layout == "openvino" else set()
        assert versions_in(folder) == {result.version} | fallback
        return served(folder), result.changed

    publish(client, "ocr", files[1], samples)
    assert sync() == (1, True)
    publish(client, "ocr", files[2], samples)
    assert sync() == (2, True)
    client.rollback("ocr", "production")
    assert sync() == (1, True)
    assert set(states) == {1, 2}


def test_openvino_keeps_one_lower_version_until_that_is_withdrawn(inproc, samples, tmp_path):
    client = inproc.client()

    def sync():
        changed = client.sync("ocr", "production", tmp_path, "openvino").changed
        return versions_in(tmp_path / "ocr"), changed

    for expected in ({1}, {1, 2}, {2, 3}):
        publish(client, "ocr", samples.model(), samples)
        assert sync() == (expected, True)
    assert sync() == ({2, 3}, False)
    client.withdraw("ocr", 2, "biased")
    assert sync() == ({3}, True)


def test_a_repository_that_is_a_mount_point_gets_no_other_folder(
    inproc, samples, tmp_path, monkeypatch
):
    publish(client := inproc.client(), "ocr", samples.model(), samples)
    root, rename = tmp_path / "mount", os.rename

    def rename_within_the_mount(source, target):
        if Path(source).is_relative_to(root) != Path(target).is_relative_to(root):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)
        assert [path.name for path in root.iterdir() if path.is_dir()] == ["ocr"]

    monkeypatch.setattr(os, "rename", rename_within_the_mount)
    client.sync("ocr", "production", root)
    assert contents(root).keys() == {"ocr/.onnxgate", "ocr/config.pbtxt", "ocr/1/model.onnx"}
    assert list(tmp_path.iterdir()) == [root]


def test_a_folder_that_the_release_synced_is_taken_over(inproc, samples, tmp_path):
    publish(client := inproc.client(), "ocr", samples.model(), samples)
    released_client(inproc).sync("ocr", "production", tmp_path)
    before = contents(tmp_path)
    (tmp_path / ".onnxgate-ocr/new/2").mkdir(parents=True)  # left by a sync that was killed
    assert not client.sync("ocr", "production", tmp_path).changed
    assert (contents(tmp_path), list(tmp_path.iterdir())) == (before, [tmp_path / "ocr"])

    publish(client, "ocr", samples.model(), samples)
    client.sync("ocr", "production", tmp_path)
    assert contents(tmp_path).keys() == {"ocr/.onnxgate", "ocr/config.pbtxt", "ocr/2/model.onnx"}


def test_an_equal_repository_is_not_touched_and_a_damaged_one_is_repaired(
    inproc, samples, tmp_path
):
    client = inproc.client()
    publish(client, "ocr", file := samples.model(), samples)
    client.sync("ocr", "production", tmp_path)
    (tmp_path / "ocr/labels.txt").write_text("mine")

    def stamps():
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    before = stamps()
    assert not client.sync("ocr", "production", tmp_path).changed
    assert stamps() == before

    flip_a_byte(tmp_path / "ocr/1/model.onnx")
    assert client.sync("ocr", "production", tmp_path, extra_config="# tuned\n").changed
    assert (tmp_path / "ocr/1/model.onnx").read_bytes() == file.read_bytes()
    assert (tmp_path / "ocr/config.pbtxt").read_text().endswith("}\n# tuned\n")
    assert (tmp_path / "ocr/labels.txt").read_text() == "mine"


def test_a_damaged_version_does_not_replace_a_good_one(inproc, samples, tmp_path):
    client = inproc.client()
    publish(client, "ocr", samples.model(), samples)
    client.sync("ocr", "production", tmp_path)
    before = contents(tmp_path)
    publish(client, "ocr", heavy(samples.folder), samples)
    damage_largest_blob(inproc.registry.settings.data_dir)
    with pytest.raises(Problem, match="SHA-256"):
        client.sync("ocr", "production", tmp_path)
    assert contents(tmp_path) == before


def test_a_version_rolled_back_during_its_download_is_never_served(inproc, samples, tmp_path):
    client, operator = inproc.client(), inproc.client()
    for _ in range(2):
        publish(client, "ocr", samples.model(), samples)

    def roll_back(response):
        if "/versions/2/files/" in response.url.path:
            operator.rollback("ocr", "production")

    client.http.event_hooks["response"].append(roll_back)
    assert client.sync("ocr", "production", tmp_path).version == 1
    assert contents(tmp_path).keys() == {"ocr/.onnxgate", "ocr/config.pbtxt", "ocr/1/model.onnx"}


def test_a_folder_that_sync_did_not_make_is_left_alone(inproc, samples, tmp_path):
    publish(inproc.client(), "ocr", samples.model(), samples)
    (tmp_path / "ocr/7").mkdir(parents=True)
    (tmp_path / "ocr/7/model.onnx").write_text("the only copy")
    with pytest.raises(Problem, match="was not made by `sync`"):
        inproc.client().sync("ocr", "production", tmp_path)
    assert contents(tmp_path).keys() == {"ocr/7/model.onnx"}


def test_one_bad_target_does_not_stop_the_others(cli, client, name, samples, tmp_path):
    publish(client, name, samples.model(), samples)
    publish(client, name, samples.model(), samples, "staging")
    targets = [f"gone={name}@nightly", f"{name}@production", f"canary={name}@staging"]
    done = cli("sync", tmp_path, *targets, "--json")
    assert done.returncode == 3
    assert json.loads(done.stdout)["items"][0]["error"]["code"] == "alias_not_found"
    assert (served(tmp_path / name), served(tmp_path / "canary")) == (1, 2)

    clash = cli("sync", tmp_path, f"{name}@production", f"{name}@staging")
    assert clash.returncode == 2
    assert "Two versions would be served" in clash.stderr


def test_watching_survives_an_outage_and_follows_a_rollback(client, proxy, name, samples, tmp_path):
    for _ in range(2):
        publish(client, name, samples.model(), samples)
    folder = tmp_path / "repository" / name
    command = [ONNXGATE, "sync", folder.parent, f"{name}@production", "--watch", "--interval", 0.1]
    with Process(command, tmp_path / "log", env=environment(url=proxy.url)) as watcher:
        watcher.until(lambda: f"now serves {name}:2" in watcher.log.read_text(), "the first sync")
        before = contents(folder)
        proxy.total = 0
        client.rollback(name, "production")
        watcher.until(lambda: "stays as it is" in watcher.log.read_text(), "the outage")
        assert contents(folder) == before

        proxy.total = math.inf
        eventually(lambda: f"now serves {name}:1" in watcher.log.read_text(), "the rollback")
        assert served(folder) == 1
        assert watcher.stop() == 0
    assert len(watcher.log.read_text().splitlines()) == 3
