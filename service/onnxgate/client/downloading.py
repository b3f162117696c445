"""Download files, go on after a break, and put them in place only if they have their digests."""

import hashlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import httpx

from onnxgate.client.connection import RETRY_PAUSES, Connection, raise_for_problem, version_path
from onnxgate.client.disk import holds, key_of, locked
from onnxgate.domain.errors import Problem, Unavailable, byte_size
from onnxgate.domain.files import GRAPH_FILE, FileView, inner_path
from onnxgate.domain.versions import VersionView


class Staging:
    """Hidden files in which downloads grow. What a run leaves unfinished, the next one takes up."""

    def __init__(self, folder: Path, owner: str = "") -> None:
        self._folder = folder
        self._prefix = f".onnxgate-{key_of(owner)[:8]}-"

    def place_of(self, file: FileView) -> Path:
        return self._folder / f"{self._prefix}{key_of(file.path, file.sha256)}.part"

    def keep_only(self, files: Sequence[FileView]) -> None:
        for stale in set(self._folder.glob(f"{self._prefix}*")) - set(map(self.place_of, files)):
            stale.unlink(missing_ok=True)


class DownloadCalls(Connection):
    def _download_version(
        self, version: VersionView, folder: Path, relatives: Sequence[Path] = ()
    ) -> Path:
        """Make a folder hold a version's files, and give the graph's path."""
        folder.mkdir(parents=True, exist_ok=True)
        staging = Staging(folder)
        with locked(folder):
            missing = [file for file in safe_files(version) if not holds(folder / file.path, file)]
            self._stage(version, missing, staging, relatives)
            # A folder without its graph cannot be taken for a model while its data is swapped.
            if any(file.path != GRAPH_FILE for file in missing) and (folder / GRAPH_FILE).exists():
                [graph] = (file for file in version.files if file.path == GRAPH_FILE)
                if graph in missing:
                    (folder / GRAPH_FILE).unlink()
                else:
                    (folder / GRAPH_FILE).replace(staging.place_of(graph))
                    missing.append(graph)
            for file in sorted(missing, key=lambda file: file.path == GRAPH_FILE):
                (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
                staging.place_of(file).replace(folder / file.path)
        return folder / GRAPH_FILE

    def _download(self, url: str, file: FileView, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = Staging(target.parent, target.name)
        with locked(target.parent):
            staging.keep_only([file])
            self._complete(url, file, staging.place_of(file))
            staging.place_of(file).replace(target)

    def _stage(
        self,
        version: VersionView,
        files: Sequence[FileView],
        staging: Staging,
        relatives: Sequence[Path],
    ) -> None:
        """Bring files into staging, verified. `relatives` are folders that may have some."""
        staging.keep_only(files)
        for file in files:
            twins = (folder / file.path for folder in relatives)
            if twin := next((twin for twin in twins if holds(twin, file)), None):
                shutil.copyfile(twin, staging.place_of(file))  # onnx refuses linked data files
            url = version_path(version.model, version.version, "files", *file.path.split("/"))
            self._complete(url, file, staging.place_of(file))

    def _complete(self, url: str, file: FileView, partial: Path) -> None:
        inherited = partial.exists()
        partial.touch()
        try:
            with partial.open("r+b") as written:
                digest = hashlib.file_digest(written, "sha256")
                self._receive_rest(url, file, written, digest)
        except BaseException:
            if not partial.stat().st_size:
                partial.unlink()
            raise
        if digest.hexdigest() == file.sha256:
            return
        partial.unlink()
        if not inherited:
            raise Problem(
                "damaged_download",
                f"`{file.path}` does not have its SHA-256, so it was not kept. If that happens "
                "again, run `onnxgate fsck` on the server.",
            )
        self._complete(url, file, partial)  # the fault may lie in what an earlier run left

    def _receive_rest(
        self, url: str, file: FileView, written: BinaryIO, digest: "hashlib._Hash"
    ) -> None:
        pauses = iter(RETRY_PAUSES)
        while (start := written.tell()) < file.size:
            try:
                self._receive(url, file, written, digest)
                return
            except (httpx.TransportError, Unavailable) as error:
                if written.tell() > start:
                    pauses = iter(RETRY_PAUSES)
                elif (pause := next(pauses, None)) is not None:
                    time.sleep(pause)
                else:
                    raise Unavailable(
                        "download_interrupted",
                        f"`{file.path}` broke off at {byte_size(start)} of {byte_size(file.size)} "
                        f"({error or type(error).__name__}). Run again to go on from there. If it "
                        "stops at the same place, run `onnxgate fsck` on the server.",
                    ) from error

    def _receive(
        self, url: str, file: FileView, written: BinaryIO, digest: "hashlib._Hash"
    ) -> None:
        start = written.tell()
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with self._http.stream("GET", url, headers=headers) as response:
            raise_for_problem(response)
            # A proxy may ignore the range, and send everything.
            known = 0 if response.status_code == httpx.codes.PARTIAL_CONTENT else start
            task = f"Downloading {file.path}"
            for block in response.iter_bytes():
                fresh, known = block[known:], max(0, known - len(block))
                digest.update(fresh)
                written.write(fresh)
                self._tell(task, written.tell(), file.size)


def safe_files(version: VersionView) -> list[FileView]:
    for file in version.files:
        if inner_path(file.path) != file.path:
            raise Problem("unsafe_path", f"The server names the file `{file.path}`.")
    return version.files
