"""How callers search for versions across models."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from onnxgate.domain.base import Text
from onnxgate.domain.paging import PageRequest


def _hex_digits(digest: str) -> str:
    digits = digest.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{8,64}", digits):
        raise ValueError("it must be 8 to 64 hexadecimal digits, with or without `sha256:`")
    return digits


DigestPrefix = Annotated[str, AfterValidator(_hex_digits)]


class VersionSearch(PageRequest):
    """A version must match all that is given."""

    digest: DigestPrefix | None = None
    """The version's digest, or at least its first eight digits."""
    file_digest: DigestPrefix | None = None
    """The same for the SHA-256 of any one of its files."""
    tag: Annotated[list[Text], Field(max_length=20)] = []
    """`KEY=VALUE`, or `KEY` for any value. Repeatable."""
