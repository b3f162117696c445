"""A small vision transformer, as torch exports one with a fixed batch."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from tests.support import ROOT
from tests.support.cases import softmax

VIT = """(float[1,3,8,8] pixels) => (float[1,5] logits) {
    patches = Conv <strides = [4, 4]> (pixels, embedding)
    flat = Reshape(patches, flat_shape)
    tokens = Transpose <perm = [0, 2, 1]> (flat)
    ["/Concat"] sequence = Concat <axis = 1> (class_token, tokens)
    placed = Add(sequence, positions)
    projected = MatMul(placed, projection)
    split = Reshape(projected, heads_shape)
    heads = Transpose <perm = [0, 2, 1, 3]> (split)
    keys = Transpose <perm = [0, 2, 3, 1]> (split)
    scores = MatMul(heads, keys)
    attention = Softmax(scores)
    mixed = MatMul(attention, heads)
    gathered = Transpose <perm = [0, 2, 1, 3]> (mixed)
    merged = Reshape(gathered, merged_shape)
    first = Gather <axis = 1> (merged, zero)
    logits = MatMul(first, head)
}"""
RANDOM = np.random.default_rng(0)
SIZES = {
    "embedding": (6, 3, 4, 4),
    "class_token": (1, 1, 6),
    "positions": (1, 5, 6),
    "projection": (6, 6),
    "head": (6, 5),
}
SHAPES = {"flat_shape": [1, 6, -1], "heads_shape": [1, 5, 2, 3], "merged_shape": [1, 5, 6]}
WEIGHTS = {name: 0.3 * RANDOM.standard_normal(size, np.float32) for name, size in SIZES.items()}
WEIGHTS |= {name: np.array(value, np.int64) for name, value in (SHAPES | {"zero": 0}).items()}
IMAGES = RANDOM.standard_normal((4, 3, 8, 8), np.float32)


@pytest.fixture
def vit(upload):
    return upload(VIT, {"pixels": IMAGES[:1]}, weights=WEIGHTS)


def test_the_concat_turns_from_axis_1_to_axis_0_with_equal_outputs(vit):
    child = vit.edit({"op": "transpose_around", "node": "/Concat", "perm": [1, 0, 2]})
    around = child.proto.graph.node[3:7]
    assert [node.op_type for node in around] == ["Transpose", "Transpose", "Concat", "Transpose"]
    assert (around[2].name, around[2].attribute[0].i) == ("/Concat", 0)
    assert child.checks["equivalence"].details["bit_for_bit"]
    assert child.verdict == "passed"


def test_a_dynamic_batch_repeats_the_class_token_and_frees_every_reshape(vit):
    child = vit.edit({"op": "dynamic_batch"})
    singles = np.concatenate([vit.run(pixels=image[None])[0] for image in IMAGES])
    assert_allclose(child.run(pixels=IMAGES)[0], singles, atol=1e-5)
    assert child.interface == {"pixels": "float32[batch, 3, 8, 8]", "logits": "float32[batch, 5]"}
    assert child.verdict == "passed"


def test_the_manuals_first_recipe_works_from_the_command_line(vit, cli, tmp_path):
    manual = (ROOT / "docs" / "editing.md").read_text("utf-8")
    (tmp_path / "recipe.yaml").write_text(manual.split("```yaml")[1].split("```")[0])
    cli("edit", vit.path, "--recipe", tmp_path / "recipe.yaml", "-o", tmp_path / "new.onnx")
    session = onnxruntime.InferenceSession(
        tmp_path / "new.onnx", providers=["CPUExecutionProvider"]
    )
    (probabilities,) = session.run(["probabilities"], {"pixels": IMAGES})
    assert_allclose(probabilities[:1], softmax(vit.run(pixels=IMAGES[:1])[0]), rtol=1e-4)
