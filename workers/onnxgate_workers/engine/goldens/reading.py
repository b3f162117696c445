"""Tell golden files apart by content, look inside archives, and hand each file to its format."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from onnxgate.domain.documents import parse_json
from onnxgate.domain.errors import TooLarge, byte_size, quoted
from onnxgate.domain.formats.text import decode_text, strip_paste_marks
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.file_types import archive_lookalike, lookalike
from onnxgate_workers.engine.goldens.formats import (
    csv_cases,
    json_cases,
    kserve,
    numpy_files,
    onnx_data,
    polygraphy,
)
from onnxgate_workers.engine.goldens.raw import Audience, RawCase, bad_goldens

_FORMATS = (
    "Send an .npz, an .npy, JSON (cases, a KServe v2 request or Polygraphy's inputs), CSV, or a "
    "zip or tar of those or of ONNX test data."
)
_JSON_FORMATS = (kserve, json_cases, polygraphy)
_GOLDEN_FILE = re.compile(r"\.(npz|json|csv|tsv|zip|tar|tgz|tar\.gz)$", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile("[\x01-\x08\x0e-\x19]|\x00{4}")
_DEEPEST_ARCHIVE = 3
_HEAD = 512


def read_cases(upload: Content, audience: Audience, workspace: Workspace) -> Iterator[RawCase]:
    return _Reader(audience, workspace).cases(upload, "", depth=0)


class _Reader:
    """A file's `path` is where it lies in its archive, and empty for the upload itself."""

    def __init__(self, audience: Audience, workspace: Workspace) -> None:
        self._audience = audience
        self._limits = workspace.config.limits
        self._unpacker = Unpacker(self._limits, workspace.scratch)
        self._passed_over: list[str] = []

    def cases(self, content: Content, path: str, depth: int) -> Iterator[RawCase]:
        what = f"`{path}`" if path else "the golden file"
        subject = what if path else "The golden file"
        name = _GOLDEN_FILE.sub("", path)
        head = content[:_HEAD]
        text = strip_paste_marks(decode_text(head, what, errors="replace"))
        if not head:
            raise bad_goldens(f"{subject} is empty. {_FORMATS}")
        if head.startswith(numpy_files.MAGIC):
            yield numpy_files.bare_case(name or "case_0", content, self._audience)
        elif is_archive(content):
            yield from self._archive(content, name, depth)
        elif re.match(r"\s*(```\w*\s*)?([{\[]|//|/\*)", text):
            yield from self._json(self._whole(content, subject), path, what)
        elif (kind := lookalike(head)) or _CONTROL_CHARACTER.search(text):
            raise bad_goldens(f"{subject} looks like {kind or 'no known format'}. {_FORMATS}")
        else:
            raw = self._whole(content, subject)
            yield from csv_cases.read(raw, name, what, self._audience)

    def _archive(self, archive: Content, name: str, depth: int) -> Iterator[RawCase]:
        if depth >= _DEEPEST_ARCHIVE:
            raise bad_goldens(f"`{name}` lies in archives within archives. Unpack it first.")
        entries = self._unpacker.unpack(archive)
        if numpy_files.is_npz(archive, entries, self._audience):
            yield numpy_files.named_case(name or "case_0", entries)
            return
        files = {posixpath.join(name, p): file for p, file in _unwrapped(by_path(entries)).items()}
        if any(path.endswith("[Content_Types].xml") for path in files):
            raise bad_goldens("The goldens look like a spreadsheet. Save the sheet as CSV.")
        readers = self._readers(files, depth)
        found = False
        for path in sorted(readers, key=_natural):
            for case in readers[path]():
                found = True
                yield case
        if not found:
            kind = archive_lookalike(files)
            holds = f"It looks like {kind}" if kind else f"Its files are: {quoted(files)}"
            raise bad_goldens(f"The archive holds no golden case. {holds}. {_FORMATS}")
        if self._passed_over and not depth:
            self._audience.note(f"Not read as goldens: {quoted(sorted(self._passed_over))}.")

    def _readers(
        self, files: Mapping[str, Content], depth: int
    ) -> dict[str, Callable[[], Iterator[RawCase]]]:
        """By the path of a file, or of a folder whose files belong together, what reads it."""
        readers: dict[str, Callable[[], Iterator[RawCase]]] = {}
        rest = dict(files)
        for format_ in (onnx_data, numpy_files):
            for folder, members in format_.folders(rest).items():
                first = posixpath.join(folder, min(members))
                readers[first] = partial(format_.read_folder, folder, members, self._audience)
                for member in members:
                    del rest[posixpath.join(folder, member)]
        for path, content in rest.items():
            if _GOLDEN_FILE.search(path) and "/." not in f"/{path}":
                readers[path] = partial(self.cases, content, path, depth + 1)
            else:
                self._passed_over.append(path)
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
            self._passed_over.append(path)
            return
        cases = format_.read(document, what)
        stem = _GOLDEN_FILE.sub("", path)
        for number, case in enumerate(cases):
            by_place = stem if stem and len(cases) == 1 else posixpath.join(stem, f"case_{number}")
            case.name = case.name or by_place
            yield case

    def _whole(self, content: Content, subject: str) -> bytes:
        if len(content) > (most := self._limits.max_json_bytes):
            raise TooLarge(
                "json_too_large",
                f"{subject} is {byte_size(len(content))} of text, and ONNXGATE_MAX_JSON_BYTES "
                f"allows {byte_size(most)}. Send the cases as .npz files in a zip.",
            )
        return content.read()


def _unwrapped(files: Mapping[str, Content]) -> dict[str, Content]:
    """Without the folders that wrap every file. A lone folder of test data keeps its name."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in files] or [""])
    if onnx_data.is_data_set(shared):
        shared = posixpath.dirname(shared)
    return {path.removeprefix(f"{shared}/"): content for path, content in files.items()}


def _natural(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
