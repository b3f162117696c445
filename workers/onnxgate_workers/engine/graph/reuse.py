"""Write bytes that mostly exist already, as extents over the old ones."""

from collections.abc import Iterator
from pathlib import Path

from onnxgate.domain.files import LocalExtent
from onnxgate_workers.engine.content import Content

#: The smallest block worth an extent, and so about what one small change costs.
_BLOCK_BYTES = 1024
#: How far from its expected place a block is searched for, which keeps the search linear.
_SEARCH_BYTES = 16 * _BLOCK_BYTES


def write_reusing(old: Content, new: bytes, scratch: Path) -> Content:
    """`new`, of which only what `old` lacks is written."""
    blocks = list(_blocks(old.read(), new))
    fresh = Content.written((new[start:end] for start, end, at in blocks if at is None), scratch)
    extents: list[LocalExtent] = []
    used = 0
    for start, end, at in blocks:
        if at is None:
            extents += fresh.part(used, end - start).extents
            used += end - start
        else:
            extents += old.part(at, end - start).extents
    return Content(extents)


def _blocks(old: bytes, new: bytes) -> Iterator[tuple[int, int, int | None]]:
    """Cut `new` into (start, end, where `old` holds the same bytes, if it does nearby)."""
    shift = 0
    for start in range(0, len(new), _BLOCK_BYTES):
        block, at = new[start : start + _BLOCK_BYTES], start + shift
        if not old.startswith(block, at):
            at = old.find(block, max(0, at - _SEARCH_BYTES), at + _SEARCH_BYTES)
        if at < 0 or len(block) < _BLOCK_BYTES:
            yield start, start + len(block), None
        else:
            shift = at - start
            yield start, start + _BLOCK_BYTES, at
