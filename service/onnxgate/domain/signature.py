"""A graph's inputs and outputs, and which changes to them break its callers."""

from collections.abc import Iterator, Sequence

from onnxgate.domain.base import Record

Dimension = int | str | None


class Port(Record):
    """An input or output. A dimension is a size, a symbol or unknown; so may the rank be."""

    name: str
    dtype: str
    shape: list[Dimension] | None = None

    def __str__(self) -> str:
        return self.dtype if self.shape is None else f"{self.dtype}{shape_text(self.shape)}"

    def accepts(self, shape: Sequence[int]) -> bool:
        return _covers(self.shape, shape)


class Signature(Record):
    inputs: list[Port]
    outputs: list[Port]
    optional_inputs: list[Port] = []
    """Inputs that have an initializer as their default."""


def shape_text(shape: Sequence[Dimension] | None) -> str:
    if shape is None:
        return "of unknown rank"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def signature_breaks(live: Signature, candidate: Signature) -> Iterator[str]:
    """Yield each way in which a caller of `live` could no longer call `candidate`."""
    inputs = {port.name: port for port in candidate.inputs + candidate.optional_inputs}
    for old in live.inputs + live.optional_inputs:
        if (new := inputs.get(old.name)) is None:
            yield f"input `{old.name}` is removed or renamed"
        elif new.dtype != old.dtype or not _covers(new.shape, old.shape):
            yield f"input `{old.name}` changes from {old} to {new}"

    required = {port.name for port in live.inputs}
    for new in candidate.inputs:
        if new.name not in required:
            yield f"input `{new.name}` is newly required"

    outputs = {port.name: port for port in candidate.outputs}
    input_symbols = _symbols(live.inputs)
    for old in live.outputs:
        if (new := outputs.get(old.name)) is None:
            yield f"output `{old.name}` is removed or renamed"
        elif new.dtype != old.dtype or not _same_results(old.shape, new.shape, input_symbols):
            yield f"output `{old.name}` changes from {old} to {new}"


def _covers(wide: Sequence[Dimension] | None, narrow: Sequence[Dimension] | None) -> bool:
    """Whether every shape that `narrow` admits fits `wide`."""
    if wide is None:
        return True
    if narrow is None or len(wide) != len(narrow):
        return False
    return all(not isinstance(a, int) or a == b for a, b in zip(wide, narrow, strict=True))


def _same_results(
    old: Sequence[Dimension] | None, new: Sequence[Dimension] | None, input_symbols: set[str]
) -> bool:
    """Whether an output keeps its rank and sizes, as far as the declarations tell.

    A dimension that was unknown may be declared more exactly, which is what shape inference does.
    One that followed an input's dimension and is now fixed has narrowed.
    """
    if old is None or new is None:
        return True
    return len(old) == len(new) and not any(
        isinstance(b, int) and a != b and (isinstance(a, int) or a in input_symbols)
        for a, b in zip(old, new, strict=True)
    )


def _symbols(ports: Sequence[Port]) -> set[str]:
    return {size for port in ports for size in port.shape or () if isinstance(size, str)}
