"""Write an edited model without damaging a file that it was made from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.errors import Conflict, Problem
from onnxgate.domain.files import GRAPH_FILE
from onnxgate_workers.engine.content import Content


class OutputFiles:
    """Where the edited graph goes. Its data files go beside it, under the names that it states."""

    def __init__(self, output: Path, sources: Iterable[Path], *, force: bool) -> None:
        self._output = output
        self._sources = list(sources)
        self._force = force
        self._graph = _resolved(output)
        if self._is_source(self._graph):
            raise Conflict(
                "would_overwrite",
                f"`{output}` is a file that the edit reads, or a link to one. Give another output.",
            )
        if self._graph.exists() and not self._graph.is_file():
            raise Conflict("would_overwrite", f"`{output}` is not a file. Name a file to write.")

    def write(self, files: Mapping[str, Content]) -> list[Path]:
        """Write what is not there yet, and give the paths of all the model's files."""
        data = {name: _resolved(self._graph.parent / name) for name in files if name != GRAPH_FILE}
        wanted = {
            path: files[name]
            for name, path in data.items()
            if self._needs_writing(path, files[name])
        }
        wanted[self._graph] = files[GRAPH_FILE]  # last, so that it never names a missing file
        staged = {path: path.with_name(f".onnxgate-{uuid4().hex}") for path in wanted}
        try:
            for path, content in wanted.items():
                content.save(staged[path])
            for path in wanted:
                staged[path].replace(path)
        except OSError as error:
            raise Problem(
                "unwritable", f"Cannot write `{self._output}`: {error.strerror}."
            ) from None
        finally:
            for partial in filter(Path.exists, staged.values()):
                partial.unlink()
        return [self._output, *(self._output.parent / name for name in data)]

    def _needs_writing(self, path: Path, content: Content) -> bool:
        """Whether a data file has yet to be written. Refuses if that would destroy another."""
        if path == self._graph:
            raise Conflict(
                "would_overwrite",
                f"The model keeps its weights in `{path.name}`, so its graph needs another name.",
            )
        if not path.exists():
            return True
        if path.is_file() and Content.of(path.resolve()).same_as(content):
            return False
        if self._is_source(path):
            raise Conflict(
                "would_overwrite",
                f"The edited weights belong in `{path}`, which the edit reads. Write the output "
                "to another folder.",
            )
        if not self._force or not path.is_file():
            raise Conflict(
                "would_overwrite",
                f"The edited weights belong in `{path}`, which exists and may be another "
                "model's. Write the output to another folder, or use `force`.",
            )
        return True

    def _is_source(self, path: Path) -> bool:
        return path.exists() and any(path.samefile(source) for source in self._sources)


def _resolved(path: Path) -> Path:
    """With no `..` or link among its folders. The file itself may be a link, which is replaced."""
    return path.parent.resolve() / path.name
