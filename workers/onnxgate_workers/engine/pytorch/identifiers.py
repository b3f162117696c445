"""Safe, distinct Python identifiers for whatever a model calls its values."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable

MAX_LENGTH = 80


class IdentifierAllocator:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {"self", *keyword.kwlist, *reserved}
        self._uses: Counter[str] = Counter()

    def claim(self, wanted: str, fallback: str = "value") -> str:
        """An identifier that is not in use yet, from the ASCII letters and digits of `wanted`."""
        stem = "_".join(re.findall("[A-Za-z0-9]+", wanted))[-MAX_LENGTH:].strip("_")
        if not stem[:1].isalpha():
            stem = f"{fallback}_{stem}".rstrip("_")
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._taken.add(name)
        return name


def argument_names() -> IdentifierAllocator:
    """Names for a graph's inputs. The code that torch.fx generates relies on the reserved ones."""
    return IdentifierAllocator({"torch", "inf", "nan", *dir(builtins)} - {"input"})
