"""A report leads with what was judged."""

import httpx
import numpy as np
import pandas as pd

ROWS = 200
SIGNATURE = "(float[N,1] x) => (float[N,1] y)"


def test_a_report_leads_with_metrics_and_lists_every_wrong_row(
    cli, server, client, name, saved, tmp_path
):
    """The second model is wrong on the island, where `x` is below 0."""
    x = np.where(np.arange(ROWS) < 20, -2.0, 2.0)
    table = pd.DataFrame({"x": x, "region": np.where(x < 0, "<i>|sland", "city"), "label": x > 0})
    rule = {"evaluate": {"accuracy": {"max_drop": 0.2}}, "slices": ["region"]}
    client.set_policy(name, {"tolerances": {"y": rule}})
    client.push(name, saved(SIGNATURE + "{ y = Sigmoid(x) }"), goldens=table, publish="production")

    pushed = cli("push", name, saved(SIGNATURE + "{ a = Abs(x) y = Sigmoid(a) }"))
    lines = [" ".join(line.split()) for line in pushed.stdout.splitlines()]
    start = lines.index(f"{name}:2 failed the gate:") + 1
    assert lines[start : start + 7] == [
        "Outcome Output Metric Slice Rows Value Baseline",
        "pass y accuracy all 200 0.9 1",
        "fail y accuracy region=<i>|sland 20 0 1",
        "pass y accuracy region=city 180 1 1",
        "",
        "5 wrong rows of `y` (`onnxgate report --wrong-rows` lists all 20):",
        "row_1: label 0, answer 1, baseline 0",
    ]

    listed = cli("report", f"{name}:2", "--wrong-rows", "--markdown", tmp_path / "report.md")
    names = [line.split(":")[0].strip() for line in listed.stdout.splitlines()[1:]]
    assert names == [f"row_{row}" for row in range(1, 21)]
    assert (
        r"| fail | y | accuracy | region=\<i\>\|sland | 20 |"
        in (tmp_path / "report.md").read_text()
    )

    page = httpx.get(f"{server.url}/models/{name}/versions/2").text
    assert "<bdi>region=&lt;i&gt;|sland</bdi>" in page
    assert "<bdi>row_20</bdi>" in page
    assert "Worst cases" not in page


def test_a_detectors_wrong_rows_are_the_images_with_unpaired_boxes(cli, client, name, saved):
    signature = "(float[K,4] x) => (float[K,4] boxes)"
    client.set_policy(name, {"tolerances": {"boxes": {"detections": {}}}})
    client.push(name, saved(signature + "{ boxes = Identity(x) }"), goldens={"x": [[1, 1, 2, 2]]})
    client.push(name, saved(signature + "{ boxes = Neg(x) }"))
    listed = cli("report", f"{name}:2", "--wrong-rows").stdout
    assert "case_0: expected 1, found 1, paired 0" in listed
