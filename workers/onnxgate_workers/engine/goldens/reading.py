"""Recognize golden files by content, look inside archives, and hand each file to its format."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from onnxgate.domain.documents.parsing import parse_json
from onnxgate.domain.documents.text import decode_text, strip_paste_marks
from onnxgate.domain.errors import TooLarge, byte_size, quoted
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.file_types import describe_archive, describe_file
from onnxgate_workers.engine.goldens.formats import (
    json_cases,
    kserve,
    numpy_files,
    onnx_data,
    polygraphy,
)
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens

_FORMATS = (
    "Send an .npz, an .npy, JSON (cases, a KServe v2 request or Polygraphy's inputs), CSV, "
    "Parquet, or a zip or tar of those or of ONNX test data."
)
_JSON_FORMATS = (kserve, json_cases, polygraphy)
_GOLDEN_FILE = re.compile(r"\.(npz|json|csv|tsv|parquet|pq|zip|tar|tgz|tar\.gz)$", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile("[\x01-\x08\x0e-\x19]|\x00{4}")
_MAX_ARCHIVE_DEPTH = 3
_HEAD_BYTES = 512


def read_cases(upload: Content, context: ReadContext, workspace: Workspace) -> Iterator[RawCase]:
    return _Reader(context, workspace).cases(upload, "", depth=0)


class _Reader:
    """A file's `path` is its place in its archive, and empty for the upload itself."""

    def __init__(self, context: ReadContext, workspace: Workspace) -> None:
        self._context = context
        self._limits = workspace.config.limits
        self._unpacker = Unpacker(self._limits, workspace.scratch)
        self._ignored: list[str] = []

    def cases(self, content: Content, path: str, depth: int) -> Iterator[RawCase]:
        what = f"`{path}`" if path else "the golden file"
        title = what if path else "The golden file"
        name = _GOLDEN_FILE.sub("", path)
        head = content[:_HEAD_BYTES]
        text = strip_paste_marks(decode_text(head, what, errors="replace"))
        if not head:
            raise bad_goldens(f"{title} is empty. {_FORMATS}")
        if head.startswith(numpy_files.MAGIC):
            yield numpy_files.bare_case(name or "case_0", content, self._context)
        elif head.startswith(b"PAR1") and _CONTROL_CHARACTER.search(text):
            from onnxgate_workers.engine.goldens.tables import cases, parquet_file

            yield from cases.read(parquet_file.read(content, what), name, self._context)
        elif is_archive(content):
            yield from self._archive(content, name, depth)
        elif re.match(r"\s*(```\w*\s*)?([{\[]|//|/\*)", text):
            yield from self._json(self._read_within_limit(content, title), path, what)
        elif (kind := describe_file(head)) or _CONTROL_CHARACTER.search(text):
            raise bad_goldens(f"{title} looks like {kind or 'no known format'}. {_FORMATS}")
        else:
            from onnxgate_workers.engine.goldens.tables import cases, csv_file

            raw = self._read_within_limit(content, title)
            yield from cases.read(csv_file.read(raw, what, self._context), name, self._context)

    def _archive(self, archive: Content, name: str, depth: int) -> Iterator[RawCase]:
        if depth >= _MAX_ARCHIVE_DEPTH:
            raise bad_goldens(f"`{name}` is nested in too many archives. Unpack it first.")
        entries = self._unpacker.unpack(archive)
        if numpy_files.is_npz(archive, entries, self._context):
            yield numpy_files.named_case(name or "case_0", entries)
            return
        files = {posixpath.join(name, p): file for p, file in _unwrapped(by_path(entries)).items()}
        if any(path.endswith("[Content_Types].xml") for path in files):
            raise bad_goldens("The goldens look like a spreadsheet. Save the sheet as CSV.")
        readers = self._readers(files, depth)
        found = False
        for path in sorted(readers, key=_natural_sort_key):
            for case in readers[path]():
                found = True
                yield case
        if not found:
            kind = describe_archive(files)
            contents = f"It looks like {kind}" if kind else f"Its files are: {quoted(files)}"
            raise bad_goldens(f"The archive holds no golden case. {contents}. {_FORMATS}")
        if self._ignored and not depth:
            self._context.note(f"Not read as goldens: {quoted(sorted(self._ignored))}.")

    def _readers(
        self, files: Mapping[str, Content], depth: int
    ) -> dict[str, Callable[[], Iterator[RawCase]]]:
        """A reader for each file, or for each folder whose files belong together, by path."""
        readers: dict[str, Callable[[], Iterator[RawCase]]] = {}
        rest = dict(files)
        for format_ in (onnx_data, numpy_files):
            for folder, members in format_.folders(rest).items():
                first = posixpath.join(folder, min(members))
                readers[first] = partial(format_.read_folder, folder, members, self._context)
                for member in members:
                    del rest[posixpath.join(folder, member)]
        for path, content in rest.items():
            if _GOLDEN_FILE.search(path) and "/." not in f"/{path}":
                readers[path] = partial(self.cases, content, path, depth + 1)
            else:
                self._ignored.append(path)
        return readers

    def _json(self, raw: bytes, path: str, what: str) -> Iterator[RawCase]:
        document = parse_json(raw, what, finite=False)
        format_ = next((each for each in _JSON_FORMATS if each.recognizes(document)), None)
        if format_ is None:
            if not path:
                raise bad_goldens(
                    'JSON goldens are {"cases": [{"name", "inputs", "outputs"}]}, a KServe v2 '
                    "request or Polygraphy's saved inputs, and the file is none of these."
                )
            self._ignored.append(path)
            return
        cases = format_.read(document, what)
        stem = _GOLDEN_FILE.sub("", path)
        for number, case in enumerate(cases):
            by_place = stem if stem and len(cases) == 1 else posixpath.join(stem, f"case_{number}")
            case.name = case.name or by_place
            yield case

    def _read_within_limit(self, content: Content, title: str) -> bytes:
        if len(content) > (limit := self._limits.max_json_bytes):
            raise TooLarge(
                "json_too_large",
                f"{title} is {byte_size(len(content))} of text, and ONNXGATE_MAX_JSON_BYTES "
                f"allows {byte_size(limit)}. Send the cases as Parquet, or as .npz files in a zip.",
            )
        return content.read()


def _unwrapped(files: Mapping[str, Content]) -> dict[str, Content]:
    """Without the folders that wrap every file. A single folder of test data keeps its name."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in files] or [""])
    if onnx_data.is_data_set(shared):
        shared = posixpath.dirname(shared)
    return {path.removeprefix(f"{shared}/"): content for path, content in files.items()}


def _natural_sort_key(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
