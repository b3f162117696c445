"""The table of converters, by operator and opset."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points

from onnxgate_workers.engine.graph.walk import canonical_domain
from onnxgate_workers.engine.pytorch.converter import Converter, Function
from onnxgate_workers.engine.pytorch.definitions import Definitions
from onnxgate_workers.engine.pytorch.operators import (
    activations,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resampling,
    sequences,
    shapes,
    signal,
)

ENTRY_POINTS = "onnxgate.pytorch_converters"

#: The built-in converters were checked against the standard up to here.
MAX_CHECKED_OPSET = 29

FAMILIES = (
    activations.CONVERTERS,
    control.CONVERTERS,
    convolution.CONVERTERS,
    creation.CONVERTERS,
    detection.CONVERTERS,
    elementwise.CONVERTERS,
    indexing.CONVERTERS,
    linear.CONVERTERS,
    normalization.CONVERTERS,
    pooling.CONVERTERS,
    quantization.CONVERTERS,
    recurrent.CONVERTERS,
    reductions.CONVERTERS,
    resampling.CONVERTERS,
    sequences.CONVERTERS,
    shapes.CONVERTERS,
    signal.CONVERTERS,
)

#: By domain and operator, then by the opset from which the converters apply.
ConverterTable = dict[tuple[str, str], dict[int, list[Converter]]]


def _built_in() -> ConverterTable:
    table: ConverterTable = {}
    for family in FAMILIES:
        for (operator, since), entry in family.items():
            choices = entry if isinstance(entry, list) else [entry]
            converters = [c if isinstance(c, Converter) else Converter(c) for c in choices]
            table.setdefault(("", operator), {})[since] = converters
    return table


BUILT_IN = _built_in()
_registered: ConverterTable = {}


def register(operator: str, function: Function, *, domain: str = "", since: int = 1) -> None:
    """Convert `operator` with `function` from opset `since` of `domain` on.

    It is tried before any built-in converter. Raises ValueError if the function cannot be copied
    into a `model.py` that needs only torch.
    """
    Definitions().include(function)
    _registered.setdefault((canonical_domain(domain), operator), {})[since] = [Converter(function)]


def converters_for(domain: str, operator: str, opset: int, revised_in: int) -> list[Converter]:
    """The converters to try, in order. `revised_in` is the opset of the operator's definition."""
    _load_plugins()
    tables = [_registered, BUILT_IN] if revised_in <= MAX_CHECKED_OPSET else [_registered]
    return [c for table in tables for c in _for_opset(table.get((domain, operator), {}), opset)]


def _for_opset(versions: Mapping[int, list[Converter]], opset: int) -> list[Converter]:
    since = max((since for since in versions if since <= opset), default=None)
    return [] if since is None else versions[since]


@cache
def _load_plugins() -> None:
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        entry.load()()
