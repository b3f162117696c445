"""Processor time of the engine's work on a graph, as its nodes grow tenfold."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from benchmarks.measuring import duration, in_turn, processor_seconds, row
from benchmarks.setups import Fixtures
from onnxgate.domain.artifacts import STRUCTURE, WEIGHTS
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.structure import Structure
from onnxgate_workers.engine.calls import DescribeRequest, Workspace
from onnxgate_workers.engine.content import Content, extents_of
from onnxgate_workers.engine.describe import describe
from onnxgate_workers.engine.graph.model import OnnxModel, local_files
from onnxgate_workers.engine.inspection.advice import advise
from tests.support.edits import Version


def measure(fixtures: Fixtures) -> None:
    (scratch := fixtures.new()).mkdir()
    small, large = (_works(fixtures.chain(nodes).path, scratch) for nodes in (10_000, 100_000))
    for name in small:
        sizes = {"small": small[name], "large": large[name]}
        times = in_turn({size: partial(processor_seconds, work) for size, work in sizes.items()})
        row(
            f"{name}, 100,000 nodes, processor time",
            duration(times["large"]),
            f"10,000 nodes {duration(times['small'])}",
            f"{times['large'] / times['small']:.1f}x as long",
        )


def _works(path: Path, scratch: Path) -> dict[str, Callable[[], object]]:
    forwards, backwards = onnx.load(path), onnx.load(path)
    backwards.graph.node.reverse()
    files, workspace = local_files(path), Workspace(scratch)
    request = DescribeRequest(files=extents_of(files))
    artifacts = describe(request, workspace).artifacts
    request.known_weights = artifacts[WEIGHTS]
    structure, renamed = (Structure.unpack(Content(artifacts[STRUCTURE]).read()) for _ in range(2))
    for value in renamed.values:
        value.name += "_2" if value.producer is not None else ""
    rename = {"op": "rename", "names": {"y": "z"}}
    return {
        "The step `rename`": partial(Version.upload(forwards, scratch).edit, rename),
        "The step `toposort`": partial(Version.upload(backwards, scratch).edit, {"op": "toposort"}),
        "Describe an edit": partial(describe, request, workspace),
        "Advise": partial(advise, OnnxModel.open(files)),
        "Diff, with every value renamed": partial(compare, structure, renamed),
    }
