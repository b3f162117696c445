"""Read what takes several requests: a version's graph, a golden revision and an export."""

from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

from onnxgate.client.connection import Connection, model_path, version_path
from onnxgate.client.downloads import download_file
from onnxgate.domain.exports import ExportView, archive_name
from onnxgate.domain.files import FileView
from onnxgate.domain.goldens import GOLDENS_FILE, GoldenView
from onnxgate.domain.inspection.listing import GraphView, Section

_MAX_GRAPH_PAGE_SIZE = 1000


def get_graph(
    connection: Connection,
    model: str,
    version: int,
    search: str,
    limit: int | None,
    name: str | None,
) -> GraphView:
    """Read each of the graph's lists page by page, up to `limit` items."""
    path = version_path(model, version, "graph")

    def page(only: str | None, cursor: str | None, received: int) -> GraphView:
        wanted = _MAX_GRAPH_PAGE_SIZE if limit is None else limit - received
        size = min(wanted, _MAX_GRAPH_PAGE_SIZE)
        params = {"q": search, "only": only, "cursor": cursor, "limit": size, "graph": name}
        return connection.call(GraphView, "GET", path, params=params)

    graph = page(None, None, 0)
    for section in get_args(Section):
        listing = getattr(graph, section)
        while listing.next_cursor and len(listing.items) != limit:
            more = getattr(page(section, listing.next_cursor, len(listing.items)), section)
            listing.items += more.items
            listing.next_cursor = more.next_cursor
    return graph


def download_goldens(
    connection: Connection, model: str, revision: int | str, target: Path, graph: str | None
) -> GoldenView:
    goldens = connection.call(
        GoldenView, "GET", model_path(model, "goldens", revision), params={"graph": graph}
    )
    file = FileView(path=GOLDENS_FILE, size=goldens.size, sha256=goldens.sha256)
    path = model_path(model, "goldens", goldens.revision, file.path)
    download_file(connection, path, file, target)
    return goldens


def get_export(
    connection: Connection, model: str, ref: int | str, export_format: str, graph: str | None
) -> ExportView:
    path = version_path(model, ref, "exports", export_format)
    return connection.call(ExportView, "GET", path, params={"graph": graph})


def download_export(
    connection: Connection,
    model: str,
    ref: int | str,
    export_format: str,
    graph: str | None,
    target: Path,
) -> ExportView:
    export = get_export(connection, model, ref, export_format, graph)
    path = version_path(model, export.version, "exports", archive_name(export_format))
    path += f"?{urlencode({'graph': graph})}" if graph else ""
    if export.file is None or export.stale:
        # Let the server refuse, and say why. If it does not, a newer export has just passed.
        connection.send("GET", path, headers={"Range": "bytes=0-0"})
        return download_export(connection, model, export.version, export_format, graph, target)
    download_file(connection, path, export.file, target)
    return export
