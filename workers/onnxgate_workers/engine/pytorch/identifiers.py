"""Safe, distinct Python identifiers for whatever a model calls its values."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable

LONGEST = 80


class Names:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {"self", *keyword.kwlist, *reserved}
        self._uses: Counter[str] = Counter()

    def claim(self, wish: str, fallback: str = "value") -> str:
        """An identifier that no one has yet, from the ASCII letters and digits of `wish`."""
        stem = "_".join(re.findall("[A-Za-z0-9]+", wish))[-LONGEST:].strip("_")
        if not stem[:1].isalpha():
            stem = f"{fallback}_{stem}".rstrip("_")
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._taken.add(name)
        return name


def argument_names() -> Names:
    """Names for a graph's inputs. The code that torch.fx generates relies on the reserved ones."""
    return Names({"torch", "inf", "nan", *dir(builtins)} - {"input"})
