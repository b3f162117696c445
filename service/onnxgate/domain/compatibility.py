"""How a client and a server of different releases understand each other.

A client reads answers with `read_answer`, which accepts what a newer server adds. The client of
release 0.1.0 does not, so the server gives it each answer's `for_api_v1()`.
"""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

API_VERSION_HEADER = "Onnxgate-API-Version"
#: From version 2 on, a client accepts values that it does not know.
API_VERSION = 2

T = TypeVar("T")
ViewT = TypeVar("ViewT", bound=BaseModel)

_IN_ANSWER = object()


def _any_text_in_answer(
    value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
) -> Any:
    return value if info.context is _IN_ANSWER and isinstance(value, str) else validate(value)


#: A `Literal` to which a newer server may add. It is closed everywhere except in `read_answer`.
Extensible = Annotated[T, WrapValidator(_any_text_in_answer)]


def read_answer(view: type[ViewT], answer: bytes | dict[str, Any]) -> ViewT:
    """Parse a server's answer. Unknown fields are ignored, and unknown values are kept as text."""
    if isinstance(answer, bytes):
        return view.model_validate_json(answer, extra="ignore", context=_IN_ANSWER)
    return view.model_validate(answer, extra="ignore", context=_IN_ANSWER)
