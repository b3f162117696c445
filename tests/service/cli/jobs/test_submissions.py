import json

import numpy as np
import pytest

from tests.support.models import FEED, WEIGHT, run
from tests.support.servers import run_cli


def test_a_dry_run_shows_the_changes_and_the_checks(cli, client, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens)
    result = cli("edit", name, "--rename", "x=image", "--dry-run")
    assert result.returncode == 0
    for expected in ("renamed `x` to `image`", "bit for bit", "nothing is stored"):
        assert expected in result.stdout
    assert "change nothing" in cli("edit", name, "--rename", "x=x", "--dry-run").stdout
    assert len(client.history(name)) == 1


@pytest.mark.slow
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
