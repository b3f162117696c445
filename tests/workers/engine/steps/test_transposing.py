import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("float[2,3,4] y", "y = Softmax(x)"),
        ("float[2,3,2] y, float[2,3,2] z", "y, z = Split <axis = -1> (x)"),
        ("int64[1,3,4] y", "y = ArgMax(x)"),
        ("float[2,3,4] y", "two = Constant <value_float = 2.0> () y = Mul(x, two)"),
    ],
)
def test_transposing_around_a_node_keeps_its_results(upload, outputs, body):
    x = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    parent = upload(f"(float[2,3,4] x) => ({outputs}) {{ {body} }}")
    child = parent.edit({"op": "transpose_around", "node": "y", "perm": [2, 0, 1]})
    assert child.operators.count("Transpose") == 1 + len(child.proto.graph.output)
    assert_allclose(child.run(x=x), parent.run(x=x), rtol=1e-5)
