"""Exports each operator case of the installed onnx package, and prints the results.

Run `python -m onnxgate_workers.engine.pytorch.coverage`. It fails if a case converts and then
gives wrong values.
"""

import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from onnxgate.domain.errors import Invalid
from onnxgate_workers.engine.pytorch.export import load_archive, write_archive
from onnxgate_workers.engine.pytorch.tensors import to_tensor

#: A case that misses its tolerance by at most this many machine epsilons is counted separately.
#: Some ask for more digits than their own graph keeps, such as log(1 + 3e-8) in float32.
ROUNDING_EPSILONS = 1


@dataclass(frozen=True)
class CoverageResult:
    case: str
    operator: str
    outcome: Literal["match", "rounding", "refused", "wrong"]
    detail: str = ""


def operator_cases() -> list[TestCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
        return list(collect_testcases())


def try_case(case: TestCase, folder: Path) -> CoverageResult:
    assert case.model is not None
    graph = case.model.graph
    operator = graph.node[-1].op_type if "_expanded" not in case.name else ""
    onnx.save(case.model, folder / "case.onnx")
    try:
        write_archive(folder / "case.onnx", folder / "case.zip")
    except Invalid as refusal:
        return CoverageResult(case.name, operator, "refused", refusal.detail)
    try:
        run = load_archive(folder / "case.zip", folder)
        data_sets = case.data_sets or ()
        actual = [run([_as_numpy(value) for value in inputs]) for inputs, _ in data_sets]
        expected = [list(outputs) for _, outputs in data_sets]
        _compare(actual, expected, case, epsilons=ROUNDING_EPSILONS)
    except Exception as error:
        return CoverageResult(case.name, operator, "wrong", f"{type(error).__name__}: {error}")
    try:
        _compare(actual, expected, case, epsilons=0)
    except AssertionError:
        return CoverageResult(case.name, operator, "rounding")
    return CoverageResult(case.name, operator, "match")


def _as_numpy(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _compare(actual: Any, expected: Any, case: TestCase, epsilons: int) -> None:
    """Equal types and shapes, and values within the case's own tolerances plus `epsilons`."""
    if expected is None:
        np.testing.assert_equal(actual, None)
    elif isinstance(expected, list):
        for got, wanted in zip(actual, expected, strict=True):
            _compare(got, wanted, case, epsilons)
    else:
        expected = np.asarray(_as_numpy(expected))
        np.testing.assert_equal((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            # As in onnx's own runner: bfloat16 has too few digits for the usual tolerance.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            # One epsilon of a float8 type is no small error.
            epsilon = torch.finfo(to_tensor(expected).dtype).eps if expected.itemsize > 1 else 0
            atol = case.atol + epsilons * epsilon
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def report(results: Sequence[CoverageResult]) -> str:
    """Markdown: the totals, then the operators by how many of their cases match."""
    counts = Counter(result.outcome for result in results)
    matches: dict[str, list[bool]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.operator):
        if result.operator:
            matches[result.operator].append(result.outcome == "match")
    groups = {
        "All": [name for name, found in matches.items() if all(found)],
        "Some": [
            f"{name} ({sum(found)}/{len(found)})"
            for name, found in matches.items()
            if any(found) and not all(found)
        ],
        "None": [name for name, found in matches.items() if not any(found)],
    }
    share = counts["match"] / len(results)
    return "\n".join(
        [
            "| onnx | torch | Cases | Match | Off by rounding | Refused | Wrong, or raise |",
            "|---|---|---|---|---|---|---|",
            f"| {onnx.__version__} | {torch.__version__} | {len(results):,} "
            f"| {counts['match']:,} ({share:.0%}) | {counts['rounding']:,} "
            f"| {counts['refused']:,} | {counts['wrong']:,} |",
            "",
            "| Cases that match | Operators |",
            "|---|---|",
            *(f"| {label} | {', '.join(names)} |" for label, names in groups.items()),
        ]
    )


def main() -> int:
    with TemporaryDirectory() as scratch:
        results = [try_case(case, Path(scratch)) for case in operator_cases()]
    print(report(results))
    wrong = [result for result in results if result.outcome == "wrong"]
    for result in wrong:
        print(f"{result.case}: {result.detail}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
