"""Real models that are more than one file, from push to pull."""

import json
import shutil
import subprocess
import sysconfig
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import export_distilbert
from tests.support.models import run
from tests.support.peers import program, quiet_environment
from tests.support.real_models import CACHE, OCR_DETECTOR, REAL_MODELS, from_hub, ramp
from tests.support.whole_models import visible

WHISPER = "Xenova/whisper-tiny"
ENCODER, DECODER = "encoder_model_quantized", "decoder_model_merged_quantized"
START_OF_TRANSCRIPT = 50258


@pytest.fixture
def distilbert(tmp_path):
    pytest.importorskip("torch")
    if not (folder := CACHE / "distilbert-sst2").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE) as scratch:
            target, packages = f"{scratch}/new", sysconfig.get_path("purelib")
            command = [program("python"), "-P", export_distilbert.__file__, target, packages]
            subprocess.run(command, env=quiet_environment(), check=True)
            shutil.move(target, folder)
    return folder


def test_a_pulled_classifier_works_with_its_own_tokenizer(cli, name, distilbert, peer, tmp_path):
    options = ["--all-files", "--rename", "logits=sentiment", "--publish", "production"]
    goldens = distilbert / "inputs.npz"
    done = cli("push", name, distilbert / "export", "--goldens", goldens, *options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert cli("pull", f"{name}@production", "-o", tmp_path).returncode == 0

    logits, labels = peer(
        """
        import onnxruntime
        from transformers import AutoConfig, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(folder)
        encoded = tokenizer(sentences, padding=True, return_tensors="np")
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", providers=providers)
        feed = {port.name: encoded[port.name] for port in session.get_inputs()}
        [logits] = session.run(["sentiment"], feed)
        names = AutoConfig.from_pretrained(folder).id2label
        result = logits, [names[int(best)] for best in logits.argmax(1)]
        """,
        folder=tmp_path,
        sentences=export_distilbert.SENTENCES,
    )
    assert labels == ["POSITIVE", "NEGATIVE"]
    np.testing.assert_allclose(logits, np.load(distilbert / "logits.npy"), atol=1e-4)


def decoder_feeds(decode, hidden, past="past_key_values"):
    """Decode three tokens greedily, and yield what each step was fed and its logits."""
    places = [
        f"{layer}.{side}.{kind}"
        for layer in range(4)
        for side in ("decoder", "encoder")
        for kind in ("key", "value")
    ]
    cache = {place: np.zeros((1, 6, 0, 64), np.float32) for place in places}
    token = START_OF_TRANSCRIPT
    for step in range(3):
        feed = {f"{past}.{place}": value for place, value in cache.items()} | {
            "input_ids": np.array([[token]]),
            "encoder_hidden_states": hidden,
            "use_cache_branch": np.array([step > 0]),
        }
        outputs = decode(feed)
        yield feed, outputs["logits"]
        token = outputs["logits"][0, -1].argmax()
        cache |= {p: outputs[f"present.{p}"] for p in places if not step or "decoder" in p}


def test_an_encoder_and_a_decoder_with_a_cache_are_one_version(cli, client, name, tmp_path):
    folder, goldens = tmp_path / "whisper", tmp_path / "goldens"
    (folder / "onnx").mkdir(parents=True)
    for path in (f"onnx/{ENCODER}.onnx", f"onnx/{DECODER}.onnx", "config.json", "tokenizer.json"):
        from_hub(WHISPER, path)(folder / path)
    audio = {"input_features": ramp(1, 80, 3000)}
    hidden = run(folder / f"onnx/{ENCODER}.onnx", audio)["last_hidden_state"][:, :50]
    steps = list(decoder_feeds(lambda feed: run(folder / f"onnx/{DECODER}.onnx", feed), hidden))
    for graph, feeds in ((ENCODER, [audio]), (DECODER, [feed for feed, _ in steps[:2]])):
        (goldens / graph).mkdir(parents=True)
        for number, feed in enumerate(feeds):
            np.savez(goldens / graph / f"{number}.npz", **feed)

    client.set_policy(name, {"checks": {"probes": {"max_seconds": 2}}})  # to keep the test short
    rename = ["--graph", DECODER, "--rename", "past_key_values.*=past.*"]
    done = cli("push", name, folder, "--goldens", goldens, *rename, "--publish", "production")
    assert done.returncode == 0, done.stdout + done.stderr
    pulled = tmp_path / "pulled"
    assert cli("pull", f"{name}@production", "-o", pulled).returncode == 0
    before, after = visible(folder), visible(pulled)
    assert {path for path in before | after if before[path] != after[path]} == {
        f"onnx/{DECODER}.onnx"
    }

    session = client.session(name, "production", graph=DECODER)
    names = [port.name for port in session.get_outputs()]
    served = decoder_feeds(
        lambda feed: dict(zip(names, session.run(None, feed), strict=True)), hidden, past="past"
    )
    for (_, actual), (_, expected) in zip(served, steps, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_damage_in_one_of_rapidocrs_graphs_blocks_all_three(cli, name, tmp_path):
    graphs = {
        "det": OCR_DETECTOR,
        "cls": REAL_MODELS["ocr_classifier"],
        "rec": REAL_MODELS["ocr_recognizer"],
    }
    folder, goldens = tmp_path / "ocr", tmp_path / "goldens"
    for each in (folder, goldens):
        each.mkdir()
    for graph, real in graphs.items():
        shutil.copyfile(real.path(), folder / f"{graph}.onnx")
        np.savez(goldens / f"{graph}.npz", **real.feed())
    (folder / "config.yaml").write_text("text_score: 0.5\n")
    done = cli("push", name, folder, "--goldens", goldens, "--publish", "production")
    assert done.returncode == 0, done.stdout + done.stderr
    published = visible(folder)

    model = onnx.load(folder / "cls.onnx")
    constants = (a.t for node in model.graph.node for a in node.attribute if a.HasField("t"))
    weight = next(t for t in (*model.graph.initializer, *constants) if len(t.dims) == 4)
    weight.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weight), weight.name))
    onnx.save(model, folder / "cls.onnx")
    done = cli("push", name, folder, "--publish", "production", "--json")
    checks = json.loads(done.stdout)["report"]["checks"]
    assert done.returncode == 1
    assert {check["graph"] for check in checks if check["outcome"] == "fail"} == {"cls"}

    assert cli("pull", f"{name}@production", "-o", tmp_path / "pulled").returncode == 0
    assert visible(tmp_path / "pulled") == published
