"""Read an MLflow registry through its REST API, with no mlflow installed."""

import json
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from onnxgate.client.mlflow_connection import MissingFile, MlflowConnection
from onnxgate.client.sources import external_locations
from onnxgate.domain.base import Record
from onnxgate.domain.documents.yaml import load_yaml
from onnxgate.domain.errors import Invalid, Problem, quoted
from onnxgate.domain.files import inner_path
from onnxgate.domain.formats.mlflow import MLMODEL

_PAGE_SIZE = 1000


class SourceTag(Record):
    key: str
    value: str = ""


class SourceAlias(Record):
    alias: str
    version: int


class SourceEntity(Record):
    """What models and versions have in common."""

    name: str
    description: str = ""
    tags: list[SourceTag] = []


class SourceModel(SourceEntity):
    aliases: list[SourceAlias] = []


class SourceVersion(SourceEntity):
    version: int
    creation_timestamp: int = 0
    current_stage: str = "None"
    run_id: str = ""


class NotOnnx(Invalid):
    def __init__(self, detail: str) -> None:
        super().__init__("not_onnx", detail)


class MlflowSource:
    def __init__(self, uri: str) -> None:
        self._connection = MlflowConnection(uri)
        self.workspace = self._connection.workspace

    def close(self) -> None:
        self._connection.close()

    def models(self) -> list[SourceModel]:
        found = self._search("registered-models", "registered_models")
        return [SourceModel.model_validate(item) for item in found]

    def versions(self) -> list[SourceVersion]:
        """The versions of all models at once: MLflow's filters cannot quote every name."""
        found = self._search("model-versions", "model_versions")
        return [SourceVersion.model_validate(item) for item in found]

    def download(self, version: SourceVersion, folder: Path) -> Path:
        """Fetch a version's ONNX file with its external data, and return the file's path."""
        try:
            mlmodel = self._fetch(version, MLMODEL, folder)
        except MissingFile:
            raise NotOnnx(f"It has no {MLMODEL} file, so it is not an MLflow model.") from None
        graph = _onnx_file_path(mlmodel.read_bytes())
        file = self._fetch(version, graph, folder)
        locations = external_locations(file) if file.stat().st_size else set()
        for location in sorted(filter(None, map(inner_path, locations))):
            self._fetch(version, posixpath.join(posixpath.dirname(graph), location), folder)
        return file

    def _fetch(self, version: SourceVersion, path: str, folder: Path) -> Path:
        # The server reads its own artifact store, so this needs no keys for S3 and the like.
        query = {"name": version.name, "version": version.version, "path": path}
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)

        def save(response: httpx.Response) -> None:
            with target.open("wb") as file:
                file.writelines(response.iter_bytes())

        self._connection.get("/model-versions/get-artifact", query, save)
        return target

    def _search(self, resource: str, key: str) -> Iterator[Any]:
        query: dict[str, Any] = {"max_results": _PAGE_SIZE}
        while True:
            path = f"/api/2.0/mlflow/{resource}/search"
            body = self._connection.get(path, query, httpx.Response.read)
            try:
                page = dict(json.loads(body))
            except (TypeError, ValueError):
                raise Problem(
                    "not_mlflow", f"{self._connection.display_url} does not answer like MLflow."
                ) from None
            yield from page.get(key, ())
            if not page.get("next_page_token"):
                return
            query["page_token"] = page["next_page_token"]


def _onnx_file_path(mlmodel: bytes) -> str:
    try:
        flavors = dict(load_yaml(mlmodel, strict=False)["flavors"])
        graph = inner_path(flavors["onnx"]["data"]) if "onnx" in flavors else None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise NotOnnx(f"Its {MLMODEL} file cannot be read.") from None
    if graph is None:
        raise NotOnnx(f"It names no ONNX file of its own. Its flavors are {quoted(flavors)}.")
    return graph
