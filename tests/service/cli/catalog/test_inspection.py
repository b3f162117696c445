import json

from tests.support.cases import parse

FIXED = "(float[2,3] x) => (float[2,3] y)"


def test_inspect_prints_the_same_for_a_file_and_for_its_version(cli, client, name, samples):
    path = samples.model(signature=FIXED)
    client.push(name, path)
    options = ("--nodes", "--values", "--initializers", "--target", "tensorrt")
    shown, remote = cli("inspect", path, *options), cli("inspect", f"{name}:1", *options)
    assert (shown.returncode, shown.stdout) == (0, remote.stdout)
    assert "MatMul(x, weight) → y float32[2, 3]" in shown.stdout
    assert "weight float32[3, 3], 36 bytes, raw" in shown.stdout
    assert "`dynamic_batch`" in shown.stdout


def test_inspect_exits_with_one_where_the_target_refuses(cli, client, name, samples, tmp_path):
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
