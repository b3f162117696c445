"""Which names the files of one version can have, so that every system reads them alike."""

import posixpath
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from onnxgate.domain.base import model_name
from onnxgate.domain.documents.text import storable
from onnxgate.domain.errors import Invalid
from onnxgate.domain.files import GRAPH_FILE, inner_path
from onnxgate.domain.parts import GraphFiles

_MAX_NAME_BYTES = 255
_GENERATED = "onnxgate writes a file of that name"
_LOADED = "a serving system would load it in place of the graph"
#: At the top of a version, in lower case.
_RESERVED = {
    "mlmodel": _GENERATED,
    "config.pbtxt": _GENERATED,
    "evidence.json": _GENERATED,
    "model.sig": _GENERATED,
    ".onnxgate": _GENERATED,
    "model.xml": _LOADED,
    "graph.pbtxt": _LOADED,
    "saved_model.pb": _LOADED,
    **dict.fromkeys((".git", ".github", ".gitattributes", ".gitignore"), "signatures skip it"),
}
_FIX = "Rename it, or leave it out with `--exclude`."


def require_valid_names(graphs: Sequence[GraphFiles], companions: Collection[str]) -> None:
    """Refuse files that could not lie side by side wherever the version is delivered."""
    if len(graphs) == 1 and not companions:
        return
    data = {graph.path_of(path) for graph in graphs for path in graph.data_files}
    paths = [*(graph.path for graph in graphs), *sorted(data), *companions]
    for path in paths:
        _require_storable(path)
    for graph in graphs:  # as it is served: at the top, with the companions around it
        if shared := sorted({*graph.data_files} & {*companions}):
            raise Invalid(
                "name_conflict",
                f"The companion file `{shared[0]}` has the name of a data file of `{graph.path}`. "
                + _FIX,
            )
        served = [GRAPH_FILE, *graph.data_files, *companions]
        _require_distinct(served)
        _refuse_reserved(served)
    _require_distinct(paths)
    _refuse_reserved(paths)
    _require_graph_names(graphs)


def _require_storable(path: str) -> None:
    if inner_path(path) != path or any(len(n.encode()) > _MAX_NAME_BYTES for n in path.split("/")):
        detail = f"`{path}` is too long, or has a character that a file's name cannot have. {_FIX}"
        raise Invalid("unsafe_path", storable(detail))


def _require_distinct(paths: Iterable[str]) -> None:
    seen: dict[str, tuple[str, bool]] = {}
    for path in paths:
        names = path.split("/")
        for depth in range(1, len(names) + 1):
            entry, is_folder = "/".join(names[:depth]), depth < len(names)
            other, other_is_folder = seen.get(_folded(entry), (None, True))
            if other not in (None, entry):
                raise Invalid(
                    "name_conflict",
                    f"`{other}` and `{entry}` differ only in case or in how a letter is encoded, "
                    "so macOS and Windows would keep only one. Rename one, or leave it out with "
                    "`--exclude`.",
                )
            if other and not (is_folder and other_is_folder):
                raise Invalid("name_conflict", f"The version would have `{entry}` twice. {_FIX}")
            seen[_folded(entry)] = entry, is_folder


def _refuse_reserved(paths: Collection[str]) -> None:
    tops = {_folded(top := path.split("/")[0]): top for path in paths}
    # OpenVINO Model Server takes any pair of these for a model.
    has_bin = any(name.endswith(".bin") for name in tops)
    for name, top in tops.items():
        reason = _LOADED if has_bin and name.endswith(".xml") else _RESERVED.get(name)
        if reason or name.startswith(".onnxgate-"):
            raise Invalid(
                "reserved_file_name",
                f"`{top}` cannot be part of a version, because {reason or _GENERATED}. {_FIX}",
            )


def _require_graph_names(graphs: Sequence[GraphFiles]) -> None:
    seen: dict[str, GraphFiles] = {}
    for graph in graphs:
        if (other := seen.setdefault(_folded(graph.name), graph)) is not graph:
            raise Invalid(
                "name_conflict",
                f"`{other.path}` and `{graph.path}` would both be the graph `{graph.name}`. Rename "
                "one, or leave it out with `--exclude`.",
            )
        try:
            model_name(graph.name)  # it is served as a model
        except Invalid:
            raise Invalid(
                "invalid_name",
                f"`{graph.path}` cannot name a graph. Use letters, digits, `.`, `_` and `-`.",
            ) from None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def place_graphs(data_files: dict[str, list[str]]) -> list[GraphFiles]:
    """Name graphs, given each one's data files by its path. A lone graph is `model.onnx`."""
    lone = len(data_files) == 1
    paths = {GRAPH_FILE if lone else path: data for path, data in data_files.items()}
    return [
        GraphFiles(name=posixpath.basename(path)[: -len(".onnx")], path=path, data_files=data)
        for path, data in paths.items()
    ]
