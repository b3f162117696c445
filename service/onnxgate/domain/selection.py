"""Which files of a folder or an archive a push takes. The client and the workers both use this."""

from collections.abc import Collection, Sequence

from onnxgate.domain.base import Record
from onnxgate.domain.companions import path_matches
from onnxgate.domain.errors import Invalid, quoted
from onnxgate.domain.patterns import select

_MAX_NAMES = 100


class FileSelection(Record):
    all_files: bool = False
    files: list[str] = []
    """Paths to take. One that is missing is an error."""
    exclude: list[str] = []
    required: list[str] = []
    """The policy's `contract.files`. The gate reports one that is missing."""

    def graphs(self, paths: Collection[str]) -> list[str]:
        found = [path for path in paths if is_graph(path)]
        named = self.named(found)
        hidden = {path for path in found if is_hidden(path)} if len(found) > 1 else set()
        return sorted(p for p in found if p in named or not (p in hidden or self.excludes(p)))

    def companions(
        self, paths: Collection[str], graphs: Collection[str], data_files: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """The paths to take beside the graphs, and those left out that `exclude` did not name."""
        if missing := [path for path in self.files if path not in paths]:
            raise Invalid("no_file", f"The model's folder has no file {quoted(missing)}.")
        rest = sorted(set(paths) - {*graphs, *data_files})
        named, take_all = self.named(rest), self.all_files or len(graphs) > 1
        wanted = [path for path in rest if path in named or not self.excludes(path)]
        taken = {path for path in wanted if path in named or (take_all and not is_hidden(path))}
        left_out = dict.fromkeys(_without_hidden_contents(p) for p in wanted if p not in taken)
        return sorted(taken), list(left_out)

    def named(self, paths: Collection[str]) -> set[str]:
        """Those that are taken even if they are hidden or excluded."""
        required = (path for pattern in self.required for path in select(pattern, paths))
        return {*required, *(path for path in self.files if path in paths)}

    def excludes(self, path: str) -> bool:
        return path_matches(path, self.exclude)


def is_graph(path: str) -> bool:
    return path.lower().endswith(".onnx")


def is_hidden(path: str) -> bool:
    return "/." in f"/{path}"


def left_out_warning(paths: Sequence[str]) -> str:
    flags = "`--file PATH`" if all(map(is_hidden, paths)) else "`--all-files` or `--file PATH`"
    return (
        f"Left out of the version: {quoted(paths, _MAX_NAMES)}. Use {flags} to keep files, or "
        "`--exclude PATTERN` to leave them out with no warning."
    )


def _without_hidden_contents(path: str) -> str:
    """A hidden folder such as `.git/` is named once, and not file by file."""
    names = path.split("/")
    depth = next((i for i, name in enumerate(names[:-1]) if name.startswith(".")), None)
    return path if depth is None else "/".join([*names[: depth + 1], ""])
