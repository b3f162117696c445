"""Turn the bytes of a text file into its text."""

import json
import re

from onnxgate.domain.errors import Malformed

_CODE_FENCE = re.compile(r"\A(\s*)```\w*[ \t]*(?=[\r\n])(.*)```\s*\Z", re.DOTALL)


def decode_text(raw: bytes, what: str, *, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, exactly as `json.loads` does."""
    try:
        return raw.decode(json.detect_encoding(raw), errors)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        detail = f"Line {line} of {what} is not UTF-8. Save the file as UTF-8."
        raise Malformed("malformed_document", storable(detail)) from None


def strip_paste_marks(text: str) -> str:
    """Remove what pasting leaves around a text: a stray U+FEFF, or a Markdown code fence."""
    return _CODE_FENCE.sub(r"\1\2", text.lstrip("\ufeff"))


def storable(text: str) -> str:
    """The text with NUL and lone surrogates, which PostgreSQL and UTF-8 refuse, as escapes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
