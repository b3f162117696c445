"""CPU time of describing, advising on and comparing models. Run it from the repository's root.

python -m benchmarks.inspection
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import helper

from onnxgate.domain.artifacts import STRUCTURE, WEIGHTS
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.structure import Structure
from onnxgate_workers.engine.calls import Bench, DescribeRequest
from onnxgate_workers.engine.content import Content, extents_of
from onnxgate_workers.engine.describe import describe
from onnxgate_workers.engine.inspection.advice import advise
from onnxgate_workers.engine.model.model import Model, local_files
from tests.support.real_models import REAL_MODELS

REPEATS = 3


def chain(length: int, folder: Path) -> Path:
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> chain (float[N,2] x) => (float[N,2] y) { }'
    )
    names = ["x", *(f"value_{index}" for index in range(length - 1)), "y"]
    model.graph.node.extend(
        helper.make_node("Elu", [names[i]], [names[i + 1]], f"node_{i}", alpha=0.5)
        for i in range(length)
    )
    onnx.save(model, path := folder / f"chain_{length}.onnx")
    return path


def least_milliseconds(work: Callable[[], object]) -> str:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return f"{1000 * min(times):,.0f} ms"


def measure(label: str, path: Path, bench: Bench) -> None:
    files = local_files(path)
    request = DescribeRequest(files=extents_of(files))
    artifacts = describe(request, bench).artifacts
    request.known_weights = artifacts[WEIGHTS]
    packed = Content(artifacts[STRUCTURE]).read()
    model, structure = Model.open(files), Structure.unpack(packed)
    renamed = Structure.unpack(packed)
    for value in renamed.values:
        value.name += "_2" if value.producer is not None else ""
    cells = [
        label,
        f"{len(structure.nodes):,}",
        least_milliseconds(lambda: describe(request, bench)),
        least_milliseconds(lambda: advise(model)),
        least_milliseconds(lambda: compare(structure, renamed)),
        f"{len(packed) / 1024:,.0f} KiB",
    ]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    print("| Model | Nodes | Describe | Advise | Diff | Stored |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        measure("MiniLM (90 MB)", REAL_MODELS["minilm"].path(), bench)
        measure("Piper (64 MB)", REAL_MODELS["piper"].path(), bench)
        for length in (10_000, 100_000):
            measure("A chain", chain(length, bench.scratch), bench)


if __name__ == "__main__":
    main()
