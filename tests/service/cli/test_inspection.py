import json
from subprocess import CompletedProcess

import numpy as np
import pytest

from onnxgate.cli.main import main
from tests.support.cases import parse
from tests.support.models import FEED, WEIGHT, run
from tests.support.servers import run_cli

FIXED = "(float[2,3] x) => (float[2,3] y)"


@pytest.fixture
def cli(server, monkeypatch, capsys, tmp_path):
    """The command in this process, which spares each call the import of onnx."""
    monkeypatch.setenv("ONNXGATE_URL", server.url)
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["onnxgate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return call


def test_inspect_prints_the_same_for_a_file_and_for_its_version(cli, client, name, samples):
    path = samples.model(signature=FIXED)
    client.push(name, path)
    options = ("--nodes", "--values", "--initializers", "--target", "tensorrt")
    shown, remote = cli("inspect", path, *options), cli("inspect", f"{name}:1", *options)
    assert (shown.returncode, shown.stdout) == (0, remote.stdout)
    assert "MatMul(x, weight) → y float32[2, 3]" in shown.stdout
    assert "weight float32[3, 3], 36 bytes, raw" in shown.stdout
    assert "`dynamic_batch`" in shown.stdout


def test_inspect_exits_with_one_where_the_target_says_no(cli, client, name, samples, tmp_path):
    client.push(name, samples.model())
    (tmp_path / "board.yaml").write_text("{name: our board, operators: [Relu]}")
    result = cli("inspect", name, "--target", tmp_path / "board.yaml", "--json")
    assert result.returncode == 1
    assert "our board does not run `MatMul`" in json.loads(result.stdout)["target"]["message"]


def test_a_models_text_never_reaches_the_terminal_as_codes_or_markup(cli, client, name, samples):
    model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.node[0].name = model.producer_name = "\x1b[2J[bold]"
    client.push(name, samples.save(model))
    shown = cli("inspect", name, "--nodes").stdout
    assert ("\x1b" in shown, shown.count(r"\x1b[2J[bold]")) == (False, 2)


def test_diff_takes_versions_and_files_in_any_mix(cli, client, name, samples):
    path = samples.model()
    client.push(name, path, rename={"y": "scores"})
    versions, mixed = cli("diff", f"{name}:1", name), cli("diff", path, f"{name}:2")
    assert (versions.returncode, versions.stdout) == (0, mixed.stdout)
    assert "renamed `y` to `scores`" in mixed.stdout


def test_a_dry_run_shows_the_changes_and_the_checks(cli, client, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens)
    result = cli("edit", name, "--rename", "x=image", "--dry-run")
    assert result.returncode == 0
    for expected in ("renamed `x` to `image`", "bit for bit", "nothing is stored"):
        assert expected in result.stdout
    assert "change nothing" in cli("edit", name, "--rename", "x=x", "--dry-run").stdout
    assert len(client.history(name)) == 1


def test_the_real_command_edits_a_file_with_no_server(samples, tmp_path):
    output = tmp_path / "out.onnx"
    result = run_cli("edit", samples.model(), "--rename", "x=image", "-o", output, "--json")
    assert (result.returncode, json.loads(result.stdout)["files"]) == (0, [str(output)])


@pytest.mark.parametrize(("error", "status"), [(0, 0), (1, 1)])
def test_edit_writes_a_file_and_exits_by_its_verdict(cli, samples, tmp_path, error, status):
    recipe, output = tmp_path / "recipe.yaml", tmp_path / "out.onnx"
    recipe.write_text("- op: standardize_names\n")
    goldens = samples.npz(x=FEED, y=FEED @ WEIGHT + error)
    result = cli("edit", samples.model(), "--recipe", recipe, "--goldens", goldens, "-o", output)
    assert result.returncode == status
    np.testing.assert_allclose(run(output, {"input_0": FEED})["output_0"], FEED @ WEIGHT)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["edit", "a.onnx", "--standardize"], "Give -o"),
        (
            ["edit", "a.onnx", "--standardize", "-o", "b.onnx", "--publish", "x"],
            "only to a version",
        ),
        (["edit", "ocr:1", "--standardize", "-o", "b.onnx"], "only to a file"),
        (["inspect", "a.onnx", "--target", "tritn"], "Did you mean `triton`"),
        (["inspect", "a.onnx"], "There is no file `a.onnx`"),
    ],
)
def test_wrong_usage_is_named(cli, arguments, complaint):
    result = cli(*arguments)
    assert (result.returncode, complaint in result.stderr) == (2, True)
