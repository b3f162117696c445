"""Write an edited model without harming a file that it was made from."""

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
        self._graph = _settled(output)
        if self._is_source(self._graph):
            raise Conflict(
                "would_overwrite",
                f"`{output}` is a file that the edit reads, or a link to one. Give another output.",
            )
        if self._graph.exists() and not self._graph.is_file():
            raise Conflict("would_overwrite", f"`{output}` is not a file. Name a file to write.")

    def write(self, files: Mapping[str, Content]) -> list[Path]:
        """Write what is not there yet, and give the paths of all the model's files."""
        data = {name: _settled(self._graph.parent / name) for name in files if name != GRAPH_FILE}
        wanted = {
            place: files[name] for name, place in data.items() if self._lacks(place, files[name])
        }
        wanted[self._graph] = files[GRAPH_FILE]  # last, so that it never names a missing file
        staged = {place: place.with_name(f".onnxgate-{uuid4().hex}") for place in wanted}
        try:
            for place, content in wanted.items():
                content.save(staged[place])
            for place in wanted:
                staged[place].replace(place)
        except OSError as error:
            raise Problem(
                "unwritable", f"Cannot write `{self._output}`: {error.strerror}."
            ) from None
        finally:
            for partial in filter(Path.exists, staged.values()):
                partial.unlink()
        return [self._output, *(self._output.parent / name for name in data)]

    def _lacks(self, place: Path, content: Content) -> bool:
        """Whether a data file has yet to be written. Refuses if that would destroy another."""
        if place == self._graph:
            raise Conflict(
                "would_overwrite",
                f"The model keeps its weights in `{place.name}`, so its graph needs another name.",
            )
        if not place.exists():
            return True
        if place.is_file() and Content.of(place.resolve()).same_as(content):
            return False
        if self._is_source(place):
            raise Conflict(
                "would_overwrite",
                f"The edited weights belong in `{place}`, which the edit reads. Write the output "
                "to another folder.",
            )
        if not self._force or not place.is_file():
            raise Conflict(
                "would_overwrite",
                f"The edited weights belong in `{place}`, which exists and may be another "
                "model's. Write the output to another folder, or use `force`.",
            )
        return True

    def _is_source(self, place: Path) -> bool:
        return place.exists() and any(place.samefile(source) for source in self._sources)


def _settled(path: Path) -> Path:
    """With no `..` or link among its folders. The file itself may be a link, which is replaced."""
    return path.parent.resolve() / path.name
