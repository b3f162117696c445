"""Download files, resume after a break, and put them in place only if their digests match."""

import functools
import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import httpx

from onnxgate.client.connection import Connection, raise_for_problem
from onnxgate.client.disk import file_matches, hashed_name, locked
from onnxgate.client.retries import with_retries
from onnxgate.client.reuse.deltas import delta_blocks
from onnxgate.client.reuse.files import RemoteFile
from onnxgate.client.reuse.plans import plan_pull
from onnxgate.client.version_cache import VersionCache
from onnxgate.domain.deltas import WrongLength
from onnxgate.domain.errors import Problem, Unavailable, byte_size, cause_of
from onnxgate.domain.files import FileView, inner_path
from onnxgate.domain.selection import is_graph
from onnxgate.domain.versions import VersionView

_TEMPORARY_ERRORS = (httpx.TransportError, Unavailable)


class Staging:
    """Hidden files for downloads in progress. The next run resumes what one leaves unfinished."""

    def __init__(self, folder: Path, owner: str = "") -> None:
        self._folder = folder
        self._prefix = f".onnxgate-{hashed_name(owner)[:8]}-"

    def path_of(self, file: FileView) -> Path:
        return self._folder / f"{self._prefix}{hashed_name(file.path, file.sha256)}.part"

    def keep_only(self, files: Sequence[FileView]) -> None:
        for stale in set(self._folder.glob(f"{self._prefix}*")) - set(map(self.path_of, files)):
            stale.unlink(missing_ok=True)


def download_version(
    connection: Connection, version: VersionView, folder: Path, reuse_from: Sequence[Path] = ()
) -> None:
    """Put a version's files in a folder that holds no other version."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        replace_files(connection, version, folder, [], reuse_from)


def replace_files(
    connection: Connection,
    version: VersionView,
    folder: Path,
    obsolete: Sequence[str],
    reuse_from: Sequence[Path] = (),
) -> None:
    """Exchange files so that the folder never holds a mix of two versions. The caller locks it.

    The graphs go first and return last. So while one is there, so is all else that it needs.
    """
    staging, graphs = Staging(folder), set(version.graph_paths)
    missing = [f for f in safe_files(version) if not file_matches(folder / f.path, f)]
    stage_files(connection, version, missing, staging, reuse_from, [folder])
    if obsolete or len(missing) > 1 or any(file.path not in graphs for file in missing):
        for graph in [f for f in version.files if f.path in graphs and f not in missing]:
            (folder / graph.path).replace(staging.path_of(graph))
            missing.append(graph)
        outdated = [*obsolete, *(file.path for file in missing)]
        for path in sorted(outdated, key=lambda path: not is_graph(path)):
            _remove(folder, path)
    for file in sorted(missing, key=lambda file: file.path in graphs):
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        staging.path_of(file).replace(folder / file.path)


def _remove(folder: Path, path: str) -> None:
    """Remove a file, and the folders that this leaves empty."""
    if not (folder / path).is_file():
        return
    (folder / path).unlink()
    with suppress(OSError):
        for parent in Path(path).parents[:-1]:
            (folder / parent).rmdir()


def download_file(connection: Connection, path: str, file: FileView, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Staging(target.parent, target.name)
    with locked(target.parent):
        staging.keep_only([file])
        _ResumableDownload(connection, path, file).run(staging.path_of(file))
        staging.path_of(file).replace(target)


def stage_files(
    connection: Connection,
    version: VersionView,
    files: Sequence[FileView],
    staging: Staging,
    reuse_from: Sequence[Path],
    earlier: Sequence[Path],
) -> None:
    """Put verified files in staging. Those that a `reuse_from` folder has are copied from it.

    Of the others, what the `earlier` folders or the cache hold of the model is not downloaded.
    """
    staging.keep_only(files)
    lacking = []
    for file in files:
        candidates = (folder / file.path for folder in reuse_from)
        if local_copy := next((each for each in candidates if file_matches(each, file)), None):
            shutil.copyfile(local_copy, staging.path_of(file))  # onnx refuses linked data files
        else:
            lacking.append(file)
    folders = chain(earlier, VersionCache(connection.url).folders_near(version))
    plans = plan_pull(connection, version, lacking, folders)
    for file in files:
        remote = RemoteFile.of(version, file)
        copies = plans.get(remote)
        delta = functools.partial(delta_blocks, connection, remote, copies) if copies else None
        download = _ResumableDownload(connection, remote.route("files"), file, delta)
        download.run(staging.path_of(file))


def safe_files(version: VersionView) -> list[FileView]:
    """The version's files. A path that would leave the target folder is refused."""
    for file in version.files:
        if inner_path(file.path) != file.path:
            raise Problem("unsafe_path", f"The server sent the unsafe file path `{file.path}`.")
    return version.files


class _ResumableDownload:
    """`delta` gives the bytes from an offset on, mostly from local files, until it fails."""

    def __init__(
        self,
        connection: Connection,
        path: str,
        file: FileView,
        delta: Callable[[int], Iterable[memoryview]] | None = None,
    ) -> None:
        self._connection = connection
        self._path = path
        self._file = file
        self._delta = delta

    def run(self, partial: Path) -> None:
        """Append what `partial` lacks, and verify the whole."""
        used_local_bytes = partial.exists() or self._delta is not None
        partial.touch()
        try:
            with partial.open("r+b") as output:
                digest = hashlib.file_digest(output, "sha256")
                self._receive_with_retries(output, digest)
        except BaseException:
            if not partial.stat().st_size:
                partial.unlink()
            raise
        if digest.hexdigest() == self._file.sha256:
            return
        partial.unlink()
        if not used_local_bytes:
            raise Problem(
                "damaged_download",
                f"`{self._file.path}` does not have its SHA-256, so it was not kept. If that "
                "happens again, run `onnxgate fsck` on the server.",
            )
        self._delta = None
        self.run(partial)  # the damage may be in what an earlier run left, or in a local file

    def _receive_with_retries(self, output: BinaryIO, digest: "hashlib._Hash") -> None:
        try:
            with_retries(
                lambda: self._receive(output, digest),
                retry_if=lambda error: isinstance(error, _TEMPORARY_ERRORS),
                position=output.tell,
            )
        except _TEMPORARY_ERRORS as error:
            raise Unavailable(
                "download_interrupted",
                f"The download of `{self._file.path}` stopped at {byte_size(output.tell())} of "
                f"{byte_size(self._file.size)} ({cause_of(error)}). Run again to "
                "resume it. If it stops at the same place, run `onnxgate fsck` on the server.",
            ) from error

    def _receive(self, output: BinaryIO, digest: "hashlib._Hash") -> None:
        if self._delta:
            try:
                self._write(self._delta(output.tell()), output, digest)
            except Unavailable:
                raise
            except (Problem, OSError, WrongLength):  # such as a local file that has just gone
                self._delta = None
        if output.tell() < self._file.size:
            self._write(self._blocks(output.tell()), output, digest)

    def _write(
        self, blocks: Iterable[bytes | memoryview], output: BinaryIO, digest: "hashlib._Hash"
    ) -> None:
        task = f"Downloading {self._file.path}"
        for block in blocks:
            output.write(block)
            digest.update(block)
            self._connection.report_progress(task, output.tell(), self._file.size)

    def _blocks(self, start: int) -> Iterator[bytes]:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with self._connection.http.stream("GET", self._path, headers=headers) as response:
            raise_for_problem(response)
            # A proxy may ignore the range, and send everything.
            skip = 0 if response.status_code == httpx.codes.PARTIAL_CONTENT else start
            for block in response.iter_bytes():
                yield block[skip:]
                skip = max(0, skip - len(block))
