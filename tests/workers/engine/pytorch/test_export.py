"""What is in the zip, and what it needs."""

import ast
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.real_models import build_large_model, ramp
from tests.workers.engine.pytorch.models import (
    assert_matches_onnxruntime,
    loaded,
    one_node,
    parse,
    runner,
    torch,
    unpacked,
)

X = np.float32([1, -2])

UNSAFE_NAMES = [
    *("class", "None", "self", "torch", "forward", "training", "Model", "load", "float", "super"),
    *("inf", "graph", "meta", "clip", "add", "add_1", "__class__", "_modules", "1st", "a.b", "a_b"),
    *("权重", "输入", "ﬁ", "fi", "-", "x" * 500, "x" * 501, "{0}", "back\\", "nul\0", "\u2028"),
    "'); raise SystemExit('escaped",
    '"""\nraise SystemExit("escaped")\n"""',
    "a\rraise SystemExit('escaped') #",
]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def test_the_export_runs_with_neither_onnx_nor_onnxgate(tmp_path):
    source = unpacked(one_node("Gemm", {"x": X[None]}, {"w": np.float32([[3], [1]])}), tmp_path)
    code = """
import sys
sys.modules.update(onnx=None, onnxgate=None, onnxgate_workers=None, onnxruntime=None)
import model, torch
print(model.load()(torch.tensor([[1.0, -2.0]])).item(), model.INPUTS, model.OUTPUTS)
"""
    assert python(code, cwd=source.parent) == "1.0 ['x'] ['y0']\n"


def test_the_package_can_be_imported_without_torch():
    code = "import sys, onnxgate_workers.engine.pytorch; print('torch' in sys.modules)"
    assert python(code) == "False\n"


def test_only_the_functions_in_use_are_written(tmp_path):
    tree = ast.parse(unpacked(one_node("Unsqueeze", {"x": X}, {"axes": [0]}), tmp_path).read_text())
    functions = {item.name for item in tree.body if isinstance(item, ast.FunctionDef)}
    assert functions == {"load", "unsqueeze", "ints"}


@pytest.mark.parametrize("role", ["input", "weight", "output"])
def test_names_from_the_model_never_become_code(role, tmp_path):
    def names(kind):
        return (
            UNSAFE_NAMES
            if kind == role
            else [f"{kind} {index}" for index in range(len(UNSAFE_NAMES))]
        )

    def declared(kind):
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [2]) for n in names(kind)]

    nodes = [helper.make_node("Constant", [], ["no limit"], value_float=np.inf)]
    for x, w, y, unsafe in zip(*map(names, ("input", "weight", "output", role)), strict=True):
        nodes.append(helper.make_node("Add", [x, w], [f"sum {y}"], unsafe, unsafe))
        nodes.append(helper.make_node("Clip", [f"sum {y}", "", "no limit"], [y]))
    weights = [numpy_helper.from_array(X * n, name) for n, name in enumerate(names("weight"))]
    graph = helper.make_graph(
        nodes, UNSAFE_NAMES[-2], declared("input"), declared("output"), weights
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])

    outputs = runner(model, tmp_path)([X + n for n in range(len(UNSAFE_NAMES))])

    np.testing.assert_array_equal(outputs, [X + n + X * n for n in range(len(UNSAFE_NAMES))])
    tree = ast.parse((tmp_path / "unpacked" / "model.py").read_text(encoding="ascii"))
    assert not any(isinstance(part, ast.Raise) for part in ast.walk(tree))
    lists = {item.targets[0].id: item.value for item in tree.body if isinstance(item, ast.Assign)}
    assert ast.literal_eval(lists["INPUTS"]) == names("input")
    assert ast.literal_eval(lists["OUTPUTS"]) == names("output")


def test_forward_takes_inputs_by_name_and_returns_several_outputs_as_a_tuple(tmp_path):
    model = parse("g (float a, float b) => (float y, float z) { y = Sub (a, b)  z = Neg (a) }")
    assert loaded(model, tmp_path)(b=torch.tensor(1.0), a=torch.tensor(5.0)) == (4, -5)


def test_a_sequence_output_is_one_list(tmp_path):
    (items,) = runner(one_node("SplitToSequence", {"x": X}), tmp_path)([X])
    assert [item.tolist() for item in items] == [[1], [-2]]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.uint64, bool])
def test_uncommon_types_pass_through_inputs_weights_and_outputs(dtype, tmp_path):
    x, w = np.array([1, 0], dtype), np.array([3, 4], dtype)
    (y,) = runner(one_node("Concat", {"x": x}, {"w": w}, axis=0), tmp_path)([x])
    np.testing.assert_array_equal(y, np.array([1, 0, 3, 4], dtype), strict=True)


def test_external_data_is_read_from_beside_the_model(tmp_path):
    model = onnx.load(build_large_model(tmp_path / "whole.onnx", layers=3, width=64))
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    assert_matches_onnxruntime(tmp_path / "split.onnx", tmp_path, {"x": ramp(2, 64)})


def test_fine_tuned_weights_can_be_saved_and_loaded(tmp_path):
    from runpy import run_path

    from safetensors.torch import save_file

    load = run_path(str(unpacked(one_node("Mul", {"x": X}, {"w": X}), tmp_path)))["load"]
    model = load()
    with torch.no_grad():
        model.w += 1
    save_file(model.state_dict(), tmp_path / "tuned.safetensors")
    assert load(tmp_path / "tuned.safetensors")(torch.ones(2)).tolist() == [2, -1]
    assert load()(torch.ones(2)).tolist() == [1, -2]
