import pytest

from onnxgate.domain.signature import Port, Signature, signature_breaks


def interface(takes=("N", 3), gives=("N", 2), dtype="float32", optional=(), outputs=("y",)):
    return Signature(
        inputs=[Port(name="x", dtype=dtype, shape=takes and list(takes))],
        optional_inputs=[Port(name=name, dtype="float32") for name in optional],
        outputs=[Port(name=name, dtype="float32", shape=gives and list(gives)) for name in outputs],
    )


@pytest.mark.parametrize(
    ("live", "candidate"),
    [
        (interface(), interface(takes=("batch", 3), gives=("batch", 2))),
        (interface(takes=(1, 3), gives=(1, 2)), interface()),
        (interface(), interface(takes=None, gives=None)),
        (interface(gives=("N", None)), interface()),
        (interface(), interface(optional=["bias"], outputs=["y", "extra"])),
    ],
    ids=["new symbol", "wider batch", "unknown rank", "inferred size", "additions"],
)
def test_present_callers_can_go_on(live, candidate):
    assert list(signature_breaks(live, candidate)) == []


@pytest.mark.parametrize(
    ("live", "candidate", "change"),
    [
        (interface(), interface(dtype="float16"), "from float32[N, 3] to float16[N, 3]"),
        (interface(), interface(takes=(1, 3)), "input `x` changes"),
        (interface(), interface(takes=("N", 3, 1)), "input `x` changes"),
        (interface(takes=None), interface(), "input `x` changes"),
        (interface(), interface(gives=("N", 5)), "output `y` changes"),
        (interface(), interface(gives=(1, 2)), "output `y` changes"),
        (interface(), interface(outputs=["z"]), "output `y` is removed"),
        (interface(optional=["bias"]), interface(), "input `bias` is removed"),
    ],
)
def test_present_callers_would_break(live, candidate, change):
    [found] = signature_breaks(live, candidate)
    assert change in found
