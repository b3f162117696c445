"""Conversions for which onnx's converter has no adapter, or a wrong one."""

import numpy as np
import pytest

from tests.support.edits import assert_same_outputs, ints, noise

HEAD = "(float[N,2,H,W] x) => (float[A,B,C,D] y) "
WEIGHTS = {"pads": ints(0, 0, 1, 1, 0, 0, 1, 1), "axes": ints(2, -1), "four": ints(1, 0, 0, 2)}
WEIGHTS |= {
    "sizes": ints(3, 9),
    "shape": ints(-1, 1, 2, 1),
    "gain": np.float32([2]),
    "yes": np.array(True),
}
WEIGHTS |= {"up": np.float32([1, 1, 1.5, 2.5]), "mixed": np.float32([1, 1, 0.6, 1.7])}
SPLIT = "a, b, c = Split <axis = 3, num_outputs = 3> (x)"
CONVERSIONS = [
    (18, 13, "a, b = Split <axis = 1, num_outputs = 2> (x) y = Mul(a, b)"),
    (18, 17, f"{SPLIT} y = Neg(c)"),
    (18, 17, "p = Pad(x, pads) y = ReduceMean <noop_with_empty_axes = 0> (p, axes)"),
    (18, 17, "n = Neg(axes) a = Neg(n) y = ReduceL2(x, a)"),
    (18, 17, 's = Shape <start = 2> (x) p = Concat <axis = 0> (s, s) y = Pad(x, p, "", axes)'),
    (19, 11, 'y = Pad(x, four, "", axes)'),
    (19, 11, 'y = Resize <axes = [2, 3], mode = "linear", antialias = 0> (x, "", "", sizes)'),
    (19, 17, "y = AveragePool <kernel_shape = [2, 2], dilations = [1, 1]> (x)"),
    (18, 13, "y = Reshape <allowzero = 1> (x, shape)"),
    (15, 13, "s = Shape <start = 1, end = 2> (x) f = Cast <to = 1> (s) y = Mul(x, f)"),
    (20, 13, "g = Gelu(x) h = HardSwish(g) y = LayerNormalization <axis = -1> (h, gain)"),
    (13, 11, "s = Softmax <axis = 1> (x) y = LogSoftmax(s)"),
    (
        18,
        17,
        f"""y = If(yes) <then_branch = one () => (float[A,B,C,D] c) {{ {SPLIT} }},
                     else_branch = two () => (float[A,B,C,D] a) {{ a = ReduceMax(x, axes) }}>""",
    ),
    (10, 13, 'y = Resize <mode = "linear"> (x, up)'),
    (10, 11, "y = Resize(x, up)"),
    (10, 18, "y = Resize(x, mixed)"),
    (9, 13, 'u = Upsample <mode = "linear"> (x, up) y = Upsample(u, up)'),
    (7, 11, "y = Upsample <scales = [1.0, 1.0, 1.5, 2.5]> (x)"),
    (
        10,
        13,
        """y = If(yes) <then_branch = one () => (float[A,B,C,D] a) { a = Resize(x, mixed) },
                    else_branch = two () => (float[A,B,C,D] b) { b = Resize(x, up) }>""",
    ),
]


@pytest.mark.parametrize(("source", "target", "body"), CONVERSIONS)
def test_a_converted_operator_keeps_its_meaning(upload, source, target, body):
    parent = upload(f"{HEAD} {{ {body} }}", weights=WEIGHTS, opset=source)
    child = parent.edit({"op": "convert_opset", "version": target})
    assert child.proto.opset_import[0].version == target
    for width in (6, 8):
        assert_same_outputs(child, parent, x=noise(2, 2, 5, width))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('Pad <mode = "wrap"> (x, pads)', "`mode` cannot be `wrap` there"),
        ('Resize <mode = "linear", antialias = 1> (x, "", mixed)', "no attribute `antialias`"),
    ],
)
def test_what_the_older_opset_cannot_express_is_refused(upload, body, cause):
    parent = upload(f"{HEAD} {{ [new] y = {body} }}", weights=WEIGHTS, opset=19)
    refusal = parent.refusal({"op": "convert_opset", "version": 17})
    assert "node `new` cannot be written in opset 17" in refusal
    assert cause in refusal
