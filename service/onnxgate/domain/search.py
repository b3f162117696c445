"""How callers search for models, and for versions across models."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from onnxgate.domain.base import Text
from onnxgate.domain.paging import PageRequest


def folded(text: str) -> str:
    """For searching and sorting: `Ü` equals `ü`, however it was typed, and sorts with `u`."""
    return unicodedata.normalize("NFKD", text).casefold()


def digest_digits(text: str) -> str | None:
    """The digits of a digest or of its start, if the text can be one."""
    digits = text.strip().lower().removeprefix("sha256:")
    return digits if re.fullmatch("[0-9a-f]{8,64}", digits) else None


def _hex_digits(digest: str) -> str:
    if (digits := digest_digits(digest)) is None:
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
    q: Text = ""
    """Any one of these: a digest, a file's SHA-256, a tag as in `tag`, or a tag's value."""
