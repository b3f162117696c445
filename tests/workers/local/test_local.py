import inspect
import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from onnxgate.domain.errors import Problem
from onnxgate.domain.steps import Rename
from onnxgate_workers import local
from onnxgate_workers.engine.steps import STEPS
from tests.support.cases import parse

W = np.linspace(-1, 1, 600, dtype=np.float32)
X = np.ones((1, 600), np.float32)
RENAME = [{"op": "rename", "names": {"x": "image"}}]


@pytest.fixture
def model(tmp_path):
    """`y = x + w` in `in/model.onnx`, with `w` in `weights.bin` beside it."""
    path = tmp_path / "in" / "model.onnx"
    path.parent.mkdir()
    proto = parse("(float[N,600] x) => (float[N,600] y) { y = Add(x, w) }", weights={"w": W})
    onnx.save(proto, path, save_as_external_data=True, location="weights.bin")
    return path


def run(path, **feed):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feed)[0]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outcomes(result):
    return {check.name: check.outcome for check in result.checks}


def test_the_public_api_is_four_functions_with_these_parameters():
    assert {
        name: [*inspect.signature(getattr(local, name)).parameters] for name in local.__all__
    } == {
        "diff": ["first", "second", "limit"],
        "edit": ["path", "recipe", "output", "goldens", "policy", "force", "progress"],
        "explain": ["path", "against", "goldens", "policy", "progress"],
        "inspect": ["path", "search", "limit", "target"],
    }


def test_an_edit_writes_a_proved_model_with_its_data_and_leaves_the_input(model, tmp_path):
    before, output = snapshot(model.parent), tmp_path / "new" / "renamed.onnx"
    result = local.edit(model, RENAME, output)
    assert result.files == [output, output.with_name("weights.bin")]
    assert sorted(output.parent.iterdir()) == result.files
    np.testing.assert_array_equal(run(output, image=X), X + W)
    assert (outcomes(result)["equivalence"], outcomes(result)["regression"]) == ("pass", "skip")
    assert (result.verdict, result.diff.summary) == ("passed", "1 input renamed.")
    assert snapshot(model.parent) == before


def test_an_output_beside_the_input_shares_its_unchanged_data(model):
    data = model.with_name("weights.bin").stat()
    local.edit(model, RENAME, model.with_name("renamed.onnx"))
    np.testing.assert_array_equal(run(model.with_name("renamed.onnx"), image=X), X + W)
    assert os.path.samestat(model.with_name("weights.bin").stat(), data)


def test_a_dry_run_writes_nothing(model, tmp_path):
    before = snapshot(tmp_path)
    result = local.edit(model, RENAME, None)
    assert (result.changed, result.files, result.diff.inputs[0].after) == (True, [], "image")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("source", ["model.onnx", "weights.bin", "recipe.yaml"])
@pytest.mark.parametrize("way", ["itself", "symlink", "hard link", "linked folder", "dots"])
def test_no_path_leads_the_output_onto_a_file_that_is_read(model, tmp_path, source, way):
    recipe = model.with_name("recipe.yaml")
    recipe.write_text("- {op: rename, names: {x: image}}")
    file, output = model.with_name(source), tmp_path / "output"
    match way:
        case "itself":
            output = file
        case "symlink":
            output.symlink_to(file)
        case "hard link":
            output.hardlink_to(file)
        case "linked folder":
            output.symlink_to(file.parent)
            output /= source
        case "dots":
            output = file.parent / "missing" / ".." / source
    before = snapshot(tmp_path)
    with pytest.raises(Problem, match="a file that the edit reads"):
        local.edit(model, recipe, output, force=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("through_link", [False, True])
def test_changed_weights_never_replace_the_inputs_data_even_by_force(model, tmp_path, through_link):
    folder = tmp_path if through_link else model.parent
    if through_link:
        (folder / "weights.bin").symlink_to(model.with_name("weights.bin"))
    recipe = [{"op": "to_float16"}, {"op": "internalize"}]
    recipe.append({"op": "externalize", "location": "weights.bin"})
    before = snapshot(tmp_path)
    with pytest.raises(Problem, match="which the edit reads"):
        local.edit(model, recipe, folder / "half.onnx", force=True)
    assert snapshot(tmp_path) == before


def test_another_models_data_is_replaced_only_by_force(model, tmp_path):
    (tmp_path / "weights.bin").write_bytes(b"another model's")
    before = snapshot(tmp_path)
    with pytest.raises(Problem, match="may be another model's"):
        local.edit(model, RENAME, tmp_path / "out.onnx")
    assert snapshot(tmp_path) == before
    local.edit(model, RENAME, tmp_path / "out.onnx", force=True)
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", image=X), X + W)


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        ("weights.bin", "needs another name"),
        ("in", "not a file"),
        ("in/model.onnx/a", "Cannot write"),
    ],
)
def test_an_output_that_cannot_hold_the_graph_is_refused(model, tmp_path, output, complaint):
    before = snapshot(tmp_path)
    with pytest.raises(Problem, match=complaint):
        local.edit(model, RENAME, tmp_path / output)
    assert snapshot(tmp_path) == before


def test_a_step_that_breaks_its_promise_writes_nothing(model, tmp_path, monkeypatch):
    def faulty(edit, step):
        edit.model.proto.graph.node[0].op_type = "Sub"

    monkeypatch.setitem(STEPS, Rename, faulty)
    with pytest.raises(Problem, match="should keep the outputs") as raised:
        local.edit(model, RENAME, tmp_path / "out.onnx")
    assert raised.value.code == "proof_failed"
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(("error", "verdict"), [(0, "passed"), (0.5, "failed")])
@pytest.mark.parametrize("as_folder", [False, True])
def test_goldens_in_the_old_names_judge_the_result(model, tmp_path, error, verdict, as_folder):
    case = tmp_path / "goldens" / "case.npz"
    case.parent.mkdir()
    np.savez(case, x=X, y=X + W + error)
    goldens = case.parent if as_folder else case
    result = local.edit(model, RENAME, tmp_path / "out.onnx", goldens=goldens)
    assert result.verdict == verdict
    assert outcomes(result)["regression"] == verdict.removesuffix("ed")


def test_a_policy_file_gives_the_contract_and_what_cannot_run_here_says_so(model, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        "contract: {inputs: [{name: image, aliases: [x]}], outputs: [{name: y}]}\n"
        "checks: {metrics: {min: {f1: 0.9}}}\nhooks: [{python: fairness}]\n"
    )
    result = local.edit(model, [{"op": "standardize_names"}], None, policy=policy)
    assert result.diff.inputs[0].after == "image"
    found = outcomes(result)
    assert (found["contract"], found["metrics"], found["hook:fairness"]) == ("pass", "skip", "skip")


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (Path.unlink, "There is no file"),
        (lambda path: path.write_text("<html>"), "not an ONNX model"),
        (lambda path: path.with_name("weights.bin").unlink(), "`weights.bin`, which is missing"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(model, spoil, complaint):
    spoil(model)
    with pytest.raises(Problem, match=complaint) as raised:
        local.inspect(model)
    assert str(model) in raised.value.detail


def test_a_bad_recipe_names_the_place(model):
    with pytest.raises(Problem, match=r"the recipe.*nmes.*unknown key"):
        local.edit(model, [{"op": "rename", "nmes": {}}], None)


def test_the_limits_that_an_error_names_can_be_set(model, tmp_path, monkeypatch):
    (goldens := tmp_path / "cases.json").write_text(json.dumps({"x": X.tolist()}))
    monkeypatch.setenv("ONNXGATE_MAX_JSON_BYTES", "1KiB")
    with pytest.raises(Problem, match="ONNXGATE_MAX_JSON_BYTES"):
        local.edit(model, RENAME, None, goldens=goldens)

    deep = onnx.load(model)
    graph = deep.graph
    for _ in range(2):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
        graph.name = "branch"
    onnx.save(deep, tmp_path / "deep.onnx")
    monkeypatch.setenv("ONNXGATE_MAX_GRAPH_DEPTH", "1")
    with pytest.raises(Problem, match="ONNXGATE_MAX_GRAPH_DEPTH allows 1"):
        local.inspect(tmp_path / "deep.onnx")
