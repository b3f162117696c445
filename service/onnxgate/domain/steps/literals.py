"""Nodes, attribute values and tensors, as they are written in a recipe."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from onnxgate.domain.base import Document, Label, Name

LARGEST_INT64 = 2**63 - 1
_MOST_DIMENSIONS = 32

Size = Annotated[int, Field(strict=True, ge=0, le=LARGEST_INT64)]
NameOrEmpty = Annotated[str, StringConstraints(max_length=1024, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(min_length=1)]


def _plain(value: Any, depth: int = 0) -> Any:
    """Admit only what comes back from JSON and from the database as it went in."""
    if isinstance(value, list):
        if depth == _MOST_DIMENSIONS:
            raise ValueError(f"lists are nested more than {_MOST_DIMENSIONS} deep")
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError('write a number that is not finite as text: "inf", "-inf" or "nan"')
    if isinstance(value, str) and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise ValueError("text cannot hold NUL or a lone surrogate")
    if not isinstance(value, int | float | str):
        raise ValueError("expected a number, a text, true or false, or a list of them")
    return value


Plain = Annotated[Any, AfterValidator(_plain)]


class TensorLiteral(Document):
    """A tensor, written out."""

    values: Plain
    """A number or nested lists. Write numbers that are not finite as "inf", "-inf" and "nan"."""
    dtype: Label | None = None
    """Such as `float32`. Left out: that of the tensor replaced, or else that of the values."""
    shape: list[Size] | None = None
    """The shape that the values are put in, or that a single value fills."""


AttributeValue = Annotated[TensorLiteral | Plain, Field(union_mode="left_to_right")]


class NewNode(Document):
    """A node, written out."""

    op_type: Name
    """The operator, such as `Relu`."""
    inputs: list[NameOrEmpty]
    """The values that it reads. An empty name leaves out an optional one."""
    outputs: Annotated[list[NameOrEmpty], Field(min_length=1)]
    """The values that it makes."""
    attributes: dict[Name, AttributeValue] = {}
    """Each takes its type from the operator's schema."""
    name: Name | None = None
    """Left out: the operator and a number."""
    domain: NameOrEmpty = ""
    """The operator's domain, if it is not the standard one."""
