"""Time renaming and sorting at 10,000 and 100,000 nodes. Usage: python -m tools.step_scaling"""

import tempfile
import time

from onnx import ModelProto, helper

from tests.edits.workbench import Version
from tests.support.cases import parse

SIZES = (10_000, 100_000)
RUNS = 3


def chain(length: int, *, backwards: bool) -> ModelProto:
    model = parse(f"(float[2,3] v0) => (float[2,3] v{length}) {{ }}")
    order = reversed(range(length)) if backwards else range(length)
    model.graph.node.extend(helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in order)
    return model


def seconds(model: ModelProto, step: dict) -> float:
    """The least processor time that the step takes, reading and writing the model included."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        version = Version.upload(model, folder)
        for _ in range(RUNS):
            start = time.process_time()
            version.edit(step)
            times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    for step in ({"op": "rename", "names": {"v0": "x"}}, {"op": "toposort"}):
        backwards = step["op"] == "toposort"
        small, large = (seconds(chain(size, backwards=backwards), step) for size in SIZES)
        print(f"| `{step['op']}` | {small:.2f} s | {large:.2f} s | {large / small:.1f} |")


if __name__ == "__main__":
    main()
