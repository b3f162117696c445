"""Write bytes that mostly exist already, as extents over the old ones."""

from collections.abc import Iterator
from pathlib import Path

from onnxgate.domain.files import LocalExtent
from onnxgate_workers.engine.content import Content

#: The shortest run worth an extent, and so about what one small change costs.
_RUN = 1024
#: How far from its expected place a run is looked for, which keeps the search linear.
_REACH = 16 * _RUN


def written_over(old: Content, new: bytes, scratch: Path) -> Content:
    """`new`, of which only what `old` lacks is written."""
    runs = list(_runs(old.read(), new))
    fresh = Content.written((new[start:end] for start, end, at in runs if at is None), scratch)
    extents: list[LocalExtent] = []
    used = 0
    for start, end, at in runs:
        if at is None:
            extents += fresh.part(used, end - start).extents
            used += end - start
        else:
            extents += old.part(at, end - start).extents
    return Content(extents)


def _runs(old: bytes, new: bytes) -> Iterator[tuple[int, int, int | None]]:
    """Cut `new` into (start, end, where `old` holds the same bytes, if it does nearby)."""
    shift = 0
    for start in range(0, len(new), _RUN):
        run, at = new[start : start + _RUN], start + shift
        if not old.startswith(run, at):
            at = old.find(run, max(0, at - _REACH), at + _REACH)
        if at < 0 or len(run) < _RUN:
            yield start, start + len(run), None
        else:
            shift = at - start
            yield start, start + _RUN, at
