"""The diff of two whole versions: their companion files, and each of their graphs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import unified_diff
from itertools import islice
from typing import Any

from onnxgate.domain.companions import as_text
from onnxgate.domain.errors import byte_size, counted
from onnxgate.domain.files import StoredFile
from onnxgate.domain.inspection.changes import PARTS, Diff, FileChange
from onnxgate.domain.parts import about

_MAX_TEXT_BYTES = 2**16
_MAX_TEXT_DIFFS = 20
_MAX_LINES = 200
_MAX_LINE_LENGTH = 500


def file_changes(
    old: Sequence[StoredFile], new: Sequence[StoredFile], read: Callable[[StoredFile], bytes]
) -> list[FileChange]:
    before, after = ({file.path: file for file in side} for side in (old, new))
    changes, texts_left = [], _MAX_TEXT_DIFFS
    for path in sorted(before | after):
        if path not in after:
            changes.append(FileChange(kind="removed", name=path, before=_label(before[path])))
        elif path not in before:
            changes.append(FileChange(kind="added", name=path, after=_label(after[path])))
        elif (was := before[path]).sha256 != (now := after[path]).sha256:
            change = FileChange(kind="changed", name=path, before=_label(was), after=_label(now))
            if texts_left and max(was.size, now.size) <= _MAX_TEXT_BYTES:
                change.lines, texts_left = _text_diff(read(was), read(now)), texts_left - 1
            changes.append(change)
    return changes


def joint_diff(graphs: Mapping[str, Diff], files: list[FileChange], *, several: bool) -> Diff:
    """With `several`, each change in a graph carries that graph's name."""
    kinds = Counter(change.kind for change in files)
    of_files = ", ".join(f"{counted(count, 'file')} {kind}" for kind, count in kinds.items())
    sentences = [
        about(name, diff.summary) if several else diff.summary
        for name, diff in graphs.items()
        if not diff.identical
    ]
    changes: dict[str, Any] = {
        part: [
            change.model_copy(update={"graph": name}) if several else change
            for name, diff in graphs.items()
            for change in getattr(diff, part)
        ]
        for part in PARTS
    }
    return Diff(
        **changes,
        files=files,
        summary=" ".join(sentences + [f"{of_files}."] * bool(files)) or "No differences.",
        counts={
            part: dict(sum((Counter(d.counts.get(part)) for d in graphs.values()), Counter[str]()))
            for part in PARTS
            if changes[part]
        },
        identical=not (sentences or files),
        breaking_changes=[each for diff in graphs.values() for each in diff.breaking_changes],
        omitted=sum((Counter(diff.omitted) for diff in graphs.values()), Counter[Any]()),
        unchanged_nodes=sum(diff.unchanged_nodes for diff in graphs.values()),
        unchanged_weights=sum(diff.unchanged_weights for diff in graphs.values()),
    )


def _label(file: StoredFile) -> str:
    return f"{byte_size(file.size)}, #{file.sha256[:12]}"


def _text_diff(old: bytes, new: bytes) -> list[str]:
    before, after = as_text(old), as_text(new)
    if before is None or after is None:
        return []
    found = unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    # The first two lines would only name the files.
    lines = list(islice(found, 2, _MAX_LINES + 3))
    shown = [f"{x[:_MAX_LINE_LENGTH]}…" if len(x) > _MAX_LINE_LENGTH else x for x in lines]
    return [*shown[:_MAX_LINES], "…"] if len(shown) > _MAX_LINES else shown
