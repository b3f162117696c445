"""Which files a push takes, and which names it refuses. Folders and archives must agree."""

import hashlib
import shutil

import pytest

from onnxgate.client.model_files import model_upload
from onnxgate.domain.files import FileView, version_digest
from onnxgate.domain.selection import FileSelection
from onnxgate_workers.engine.calls import IntakeRequest, Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.intake import read_upload
from tests.support.files import tarred
from tests.support.refusals import refusal
from tests.support.serving import heavy
from tests.support.whole_models import export

HUB_FOLDER = {
    "net.onnx": 1,
    "tokenizer.json": "{}",
    "vocab/words.txt": "",
    "runs/train.log": "loss",
    ".git/HEAD": "ref",
}


@pytest.fixture
def taken(tmp_path):
    """What the client sends and the worker keeps: the digests by path, and what is left out."""

    def take(path, required=(), **options):
        upload = model_upload(path, FileSelection(**options), lambda: list(required))
        sent = Content.written(upload.source.blocks(0, upload.source.size), tmp_path)
        selection = FileSelection(**upload.options, required=required)
        request = IntakeRequest(upload=sent.extents, selection=selection)
        result = read_upload(request, Workspace(tmp_path))
        files = result.files | result.companions
        return {p: Content(files[p]).sha256() for p in files}, upload.left_out + result.left_out

    return take


@pytest.fixture(params=["folder", "zip"])
def packed(request, samples):
    def pack(files):
        folder = export(samples, files)
        if request.param == "zip":
            shutil.make_archive(folder, "zip", folder.parent, folder.name)
        return folder.with_suffix(".zip") if request.param == "zip" else folder

    return pack


@pytest.mark.parametrize(
    ("options", "companions", "left_out"),
    [
        ({}, [], [".git/", "runs/train.log", "tokenizer.json", "vocab/words.txt"]),
        ({"all_files": True}, ["runs/train.log", "tokenizer.json", "vocab/words.txt"], [".git/"]),
        ({"all_files": True, "exclude": ["*.log", "vocab/", ".*"]}, ["tokenizer.json"], []),
        (
            {"files": ["vocab/words.txt"], "exclude": ["runs"]},
            ["vocab/words.txt"],
            [".git/", "tokenizer.json"],
        ),
        ({"required": ["tok*", "gone"], "exclude": ["*.json", "*/*"]}, ["tokenizer.json"], []),
    ],
)
def test_a_push_takes_what_was_asked_for_and_names_the_rest(
    taken, packed, options, companions, left_out
):
    files, warned = taken(packed(HUB_FOLDER), **options)
    assert (sorted(files), warned) == (sorted(["model.onnx", *companions]), left_out)


def test_a_lone_graph_moves_to_the_top_and_several_keep_their_paths(taken, packed):
    path = packed({"onnx/model.onnx": 1, "onnx/model_q4.onnx": 2, "config.json": "{}"})
    assert sorted(taken(path)[0]) == ["config.json", "onnx/model.onnx", "onnx/model_q4.onnx"]
    lone, _ = taken(path, all_files=True, exclude=["*_q4.onnx"])
    assert sorted(lone) == ["config.json", "model.onnx"]


def test_a_file_is_pushed_with_only_the_files_that_are_named(taken, samples, monkeypatch):
    folder = export(samples, HUB_FOLDER | {"other.onnx": 2})
    monkeypatch.chdir(folder.parent)
    named = [f"{folder.name}/vocab/words.txt"]
    files, left_out = taken(folder / "net.onnx", files=named, required=["tokenizer.json"])
    assert (sorted(files), left_out) == (["model.onnx", "tokenizer.json", "vocab/words.txt"], [])


def test_a_push_with_no_new_option_has_the_digest_of_release_0_1_0(taken, tmp_path):
    graph = heavy(tmp_path, external="data/weights")
    for other in ("tokenizer.json", "config.pbtxt", "DATA/x", "old/model.onnx"):
        (graph.parent / other).parent.mkdir(exist_ok=True)
        (graph.parent / other).write_text("never read")
    inside = {p: (graph.parent / p).read_bytes() for p in ("data/weights", "model.onnx")}
    listing = "".join(f"{hashlib.sha256(data).hexdigest()}  {p}\n" for p, data in inside.items())
    extra = {"top/README.md": b"", "top/a/MLmodel": b""}
    archive = tmp_path / "model.tar"
    archive.write_bytes(tarred({f"top/a/{p}": data for p, data in inside.items()} | extra))
    for path in (graph, graph.parent, archive):
        files = [FileView(path=p, size=0, sha256=sha) for p, sha in taken(path)[0].items()]
        assert version_digest(files) == f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"Vocab.txt": "", "vocab.txt": ""}, "`Vocab.txt` and `vocab.txt`"),
        ({"A/x": "", "a/y": ""}, "`A` and `a`"),
        ({"caf\u00e9": "", "cafe\u0301": ""}, "`caf\u00e9`"),
        ({"a/net.onnx": 2}, "`a/net.onnx` and `net.onnx`"),
        ({"my net.onnx": 2}, "`my net.onnx`"),
        ({"model.onnx/x": ""}, "`model.onnx`"),
        ({"broken.onnx": "{}"}, "`broken.onnx`"),
        ({"ir.xml": "", "ir.bin": ""}, "`ir.xml`"),
        *(
            ({name: ""}, f"`{name}`")
            for name in ("MLmodel", "Config.pbtxt", "model.xml", "evidence.json", "model.sig")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_lie_together_are_refused_by_name(taken, packed, files, named):
    assert named in refusal(taken, packed({"net.onnx": 1} | files), all_files=True).detail


def test_a_companion_cannot_have_the_name_of_a_data_file(taken, packed, tmp_path):
    graph = heavy(tmp_path, external="weights")
    path = packed({"onnx/net.onnx": graph, "onnx/weights": graph.parent / "weights", "weights": ""})
    assert "`weights` has the name of a data file" in refusal(taken, path, all_files=True).detail


def test_nothing_outside_the_folder_is_taken(taken, samples, tmp_path):
    folder, secret = export(samples, {"net.onnx": 1, "a.txt": "a"}), tmp_path / "secret"
    secret.write_text("key")
    (folder / "inner").symlink_to("a.txt")
    assert taken(folder, all_files=True)[0]["inner"] == hashlib.sha256(b"a").hexdigest()

    (folder / "outer").symlink_to(secret)
    (folder / "up").symlink_to(tmp_path)
    (archive := tmp_path / "model.tar").write_bytes(tarred({"net.onnx": b"", "../x": b""}))
    for named, path, options in (
        ("outer", folder, {"all_files": True}),
        ("up", folder, {"all_files": True, "exclude": ["outer"]}),
        ("up/secret", folder, {"files": ["up/secret"]}),
        ("../sample_1.npz", folder, {"files": ["../sample_1.npz"]}),
        ("../x", archive, {}),
    ):
        problem = refusal(taken, path, **options)
        assert problem.code == "unsafe_path" and f"`{named}`" in problem.detail


def test_a_named_file_that_is_missing_is_refused(taken, packed):
    assert "`vocab.text`" in refusal(taken, packed(HUB_FOLDER), files=["vocab.text"]).detail
