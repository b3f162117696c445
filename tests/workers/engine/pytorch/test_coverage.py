import re
import subprocess
import sys

import numpy as np
import pytest
from onnx.backend.test.case.test_case import TestCase

from tests.support import ROOT
from tests.workers.engine.pytorch.models import one_node

pytest.importorskip("torch", reason="needs the `torch` extra")

from onnxgate_workers.engine.pytorch.coverage import CoverageResult, report, try_case

TOTALS = re.compile(
    r"^\| (?P<onnx>\S+) \| \S+ \| (?P<cases>\d+) \| (?P<match>\d+) \(\d+%\) "
    r"\| \d+ \| (?P<refused>\d+) \| (?P<wrong>\d+) \|$",
    re.MULTILINE,
)
#: A few cases match on one processor and are off by rounding on another, such as six of GeGLU.
ROUNDING_MARGIN = 0.005


def totals(markdown):
    (row,) = TOTALS.finditer(markdown.replace(",", ""))
    return row


def matching_share(row):
    return int(row["match"]) / int(row["cases"])


def test_all_of_onnxs_operator_cases_reach_the_documented_coverage():
    manual = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    documented = totals(manual)

    command = [sys.executable, "-m", "onnxgate_workers.engine.pytorch.coverage"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)

    assert finished.returncode == 0, finished.stderr
    measured = totals(finished.stdout)
    assert measured["wrong"] == "0"
    assert matching_share(measured) >= matching_share(documented) - ROUNDING_MARGIN, measured[0]
    if measured["onnx"] == documented["onnx"]:  # another release has other cases
        assert measured["refused"] == documented["refused"], measured[0]


@pytest.mark.parametrize(
    ("expected", "outcome"),
    [
        (np.float32([0, 2]), "match"),
        (np.float32([0, 2]) + 1e-5, "wrong"),
        (np.float32([[0, 2]]), "wrong"),
        (np.float64([0, 2]), "wrong"),
    ],
)
def test_a_case_matches_only_with_its_values_shape_and_type(expected, outcome, tmp_path):
    x = np.float32([-1, 2])
    case = TestCase(
        name="relu",
        model_name="relu",
        url=None,
        model_dir=None,
        model=one_node("Relu", {"x": x}),
        data_sets=[([x], [expected])],
        kind="node",
        rtol=1e-3,
        atol=1e-7,
    )
    assert try_case(case, tmp_path).outcome == outcome


def test_the_report_counts_cases_and_groups_operators():
    table = report(
        [
            CoverageResult("a", "Abs", "match"),
            CoverageResult("b", "Cast", "match"),
            CoverageResult("c", "Cast", "refused"),
            CoverageResult("d", "Unique", "wrong"),
        ]
    )
    assert "| 4 | 2 (50%) | 0 | 1 | 1 |" in table
    assert table.endswith("| All | Abs |\n| Some | Cast (1/2) |\n| None | Unique |")
