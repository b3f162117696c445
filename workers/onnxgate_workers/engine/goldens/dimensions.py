"""What a signature says about the sizes of dynamic dimensions."""

import ast
import operator
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from onnxgate.domain.signature import Dimension, Port

Shapes = dict[str, list[int]]

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_MAX_FORMULA_LENGTH = 200


@dataclass(frozen=True)
class Formula:
    """A dimension that follows from others, such as `past_length + length`."""

    tree: ast.expr

    @property
    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def size(self, size_of: Callable[[str], int]) -> int:
        def evaluate(node: ast.expr) -> int:
            match node:
                case ast.Name(id=name):
                    return size_of(name)
                case ast.Constant(value=int(number)):
                    return number
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](evaluate(left), evaluate(right))
            raise ValueError("not arithmetic")

        return evaluate(self.tree)


def formula_of(dimension: Dimension, symbols: Collection[str]) -> Formula | None:
    """The formula that a dimension's name spells, if it uses one of the other `symbols`."""
    if not isinstance(dimension, str) or len(dimension) > _MAX_FORMULA_LENGTH:
        return None
    try:
        formula = Formula(ast.parse(dimension.strip(), mode="eval").body)
        size = formula.size(lambda name: 64)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None
    is_arithmetic = isinstance(formula.tree, ast.BinOp) and size > 0  # `batch-size` is a name
    return formula if is_arithmetic and formula.names & set(symbols) else None


def is_named_total(dimension: Dimension) -> bool:
    """Exporters also give such a sum a name of its own, as `total_sequence_length`."""
    return isinstance(dimension, str) and "total" in dimension.lower()


def symbols_of(ports: Iterable[Port]) -> set[str]:
    return {size for port in ports for size in port.shape or () if isinstance(size, str)}


def shapes_conflict(port: Port, other: Port) -> bool:
    """Whether some dimension is fixed in both, at two sizes."""
    pairs = zip(port.shape or (), other.shape or (), strict=False)
    return any(isinstance(old, int) and isinstance(new, int) and old != new for old, new in pairs)


def narrowed(port: Port, other: Port | None) -> Port:
    """An input, narrowed to what another version's input accepts."""
    if other is None or other.shape is None:
        return port
    if port.shape is None or len(port.shape) != len(other.shape):
        return port.model_copy(update={"shape": port.shape or other.shape})
    pairs = zip(port.shape, other.shape, strict=True)
    shape = [old if isinstance(old, int) or new is None else new for old, new in pairs]
    return port.model_copy(update={"shape": shape})
