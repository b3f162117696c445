"""Nodes, attribute values and tensors, as they are written in a recipe."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from onnxgate.domain.base import Document, Label, Name

MAX_INT64 = 2**63 - 1
_MAX_DIMENSIONS = 32

Size = Annotated[int, Field(strict=True, ge=0, le=MAX_INT64)]
NameOrEmpty = Annotated[str, StringConstraints(max_length=1024, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(min_length=1)]


def _check_json_value(value: Any, depth: int = 0) -> Any:
    """Accept only values that survive a round trip through JSON and the database."""
    if isinstance(value, list):
        if depth == _MAX_DIMENSIONS:
            raise ValueError(f"lists are nested more than {_MAX_DIMENSIONS} deep")
        return [_check_json_value(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError('write a number that is not finite as text: "inf", "-inf" or "nan"')
    if isinstance(value, str) and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise ValueError("text cannot hold NUL or a lone surrogate")
    if not isinstance(value, int | float | str):
        raise ValueError("expected a number, a string, true or false, or a list of them")
    return value


LiteralValue = Annotated[Any, AfterValidator(_check_json_value)]


class TensorLiteral(Document):
    """A tensor with its values."""

    values: LiteralValue
    """A number or nested lists. Write numbers that are not finite as "inf", "-inf" and "nan"."""
    dtype: Label | None = None
    """Such as `float32`. By default, the type of the replaced tensor, or else of the values."""
    shape: list[Size] | None = None
    """The values are reshaped to this shape. A single value fills it."""


AttributeValue = Annotated[TensorLiteral | LiteralValue, Field(union_mode="left_to_right")]


class NewNode(Document):
    """A new node."""

    op_type: Name
    """The operator, such as `Relu`."""
    inputs: list[NameOrEmpty]
    """The values that it reads. An empty name skips an optional input."""
    outputs: Annotated[list[NameOrEmpty], Field(min_length=1)]
    """The values that it produces."""
    attributes: dict[Name, AttributeValue] = {}
    """Each takes its type from the operator's schema."""
    name: Name | None = None
    """By default, the operator's name, with a number if that is taken."""
    domain: NameOrEmpty = ""
    """The operator's domain, if it is not the standard one."""
