"""Write a small classifier, two variants of it and sample inputs into the current folder.

The model takes RGB values from 0 to 1, and gives the probability of each of `COLOURS`.
"""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

COLOURS = {
    "red": (0.9, 0.1, 0.1),
    "orange": (1.0, 0.6, 0.1),
    "green": (0.1, 0.7, 0.2),
    "blue": (0.1, 0.2, 0.9),
    "white": (1.0, 1.0, 1.0),
}
CENTRES = np.array(list(COLOURS.values()), np.float32)
GRAPH = """
    <ir_version: 8, opset_import: ["": 17]>
    colours (float[batch, 3] x) => (float[batch, 5] probabilities) {
        closeness = Gemm <transB = 1> (x, weight, bias)
        probabilities = Softmax(closeness)
    }
"""


def classifier(
    centres: NDArray[np.float32], sharpness: float, graph: str = GRAPH
) -> onnx.ModelProto:
    """A model that prefers the nearest of `centres`. A higher `sharpness` makes it more certain."""
    model = onnx.parser.parse_model(graph)
    weights = {"weight": 2 * centres, "bias": -(centres**2).sum(axis=1)}
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(sharpness * values, name))
    return model


def main() -> None:
    onnx.save(classifier(CENTRES, sharpness=10), "model.onnx")
    onnx.save(classifier(CENTRES[:, ::-1], sharpness=10), "broken.onnx")  # BGR instead of RGB
    onnx.save(classifier(CENTRES, sharpness=15), "improved.onnx")
    np.savez("inputs.npz", x=np.random.default_rng(0).random((16, 3), np.float32))
    print("Wrote model.onnx, broken.onnx, improved.onnx and inputs.npz.")


if __name__ == "__main__":
    main()
