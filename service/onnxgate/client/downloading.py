"""Download a file, and put it in place only if it has its digest."""

import hashlib
from pathlib import Path

import httpx

from onnxgate.client.connection import Connection, raise_for_problem, version_path
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import GRAPH_FILE, FileView, inner_path
from onnxgate.domain.views import VersionView


class DownloadCalls(Connection):
    def _download_version(self, version: VersionView, folder: Path) -> Path:
        """Fetch a version's files, the graph last, and give the graph's path."""
        for file in sorted(version.files, key=lambda file: file.path == GRAPH_FILE):
            if inner_path(file.path) != file.path:
                raise Problem("unsafe_path", f"The server names the file `{file.path}`.")
            url = version_path(version.model, version.version, "files", *file.path.split("/"))
            self._download(url, file, folder / file.path)
        return folder / GRAPH_FILE

    def _download(self, url: str, file: FileView, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{file.sha256}.part")
        digest = hashlib.sha256()
        try:
            with self._http.stream("GET", url) as response, partial.open("wb") as written:
                raise_for_problem(response)
                for block in response.iter_bytes():
                    digest.update(block)
                    written.write(block)
                    self._tell(f"Downloading {file.path}", written.tell(), file.size)
            if digest.hexdigest() != file.sha256:
                raise Problem("damaged_download", f"`{file.path}` does not have its SHA-256.")
            partial.replace(target)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        finally:
            partial.unlink(missing_ok=True)
