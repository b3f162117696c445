"""Companion files: those of a version that belong to no graph, such as a tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from onnxgate.domain.files import FileView

#: The largest file that a page shows as text.
MAX_TEXT_BYTES = 2**18


def as_text(content: bytes) -> str | None:
    """None for anything but UTF-8 text."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def path_matches(path: str, patterns: Iterable[str]) -> bool:
    """As in `.gitignore`: a pattern without `/` matches a name at any depth, and a folder's too."""
    names = path.split("/")
    folders = ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]
    for pattern in patterns:
        plain = pattern.removeprefix("./").strip("/")
        tried = folders if "/" in pattern.rstrip("/") else names
        if any(text == plain or fnmatchcase(text, plain) for text in tried):
            return True
    return False


def changed_companions(
    served: Iterable[FileView], candidate: Iterable[FileView], may_change: Sequence[str]
) -> Iterator[str]:
    """Yield each change that could break callers. Goldens cannot see a tokenizer."""
    digests = {file.path: file.sha256 for file in candidate}
    for file in served:
        if digests.get(file.path) != file.sha256 and not path_matches(file.path, may_change):
            yield f"file `{file.path}` is {'changed' if file.path in digests else 'removed'}"
