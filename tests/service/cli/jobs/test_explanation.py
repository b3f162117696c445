"""The command that a failed check gives works as it is printed."""

import json
import re
import shlex

from tests.support.layers import X, layers


def suggested(output):
    return shlex.split(re.search(r"run `onnxgate (explain [^`]+)`", output)[1])


def test_a_failed_push_gives_the_command_that_names_the_weight(cli, name, samples):
    cli("push", name, samples.model(), "--goldens", samples.goldens)
    command = suggested(cli("push", name, samples.model(scale=2)).stdout)

    printed = cli(*command)
    assert (command, printed.returncode) == (["explain", f"{name}:2"], 0)
    assert "MatMul `y` has other values in its weight `weight`." in printed.stdout
    [suspect] = json.loads(cli(*command, "--against", f"{name}:1", "--json").stdout)["suspects"]
    assert (suspect["value"], suspect["op_type"], suspect["error"]) == ("y", "MatMul", 1)


def test_a_failed_local_edit_gives_the_command_that_names_the_layer(cli, samples, tmp_path):
    (tmp_path / "recipe.yaml").write_text("- op: quantize_dynamic")
    options = ["--recipe", "recipe.yaml", "--goldens", samples.npz(x=X), "-o", "my model.onnx"]
    command = suggested(cli("edit", samples.save(layers()), *options).stdout)
    assert re.search(r"\n  c +MatMul, now Mul .* third\n", cli(*command).stdout)
