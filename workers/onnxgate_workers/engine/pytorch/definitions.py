"""Gathers the source of the functions that a model calls, and of all that they need in turn."""

import ast
import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from itertools import groupby
from types import ModuleType

import torch

from onnxgate_workers.engine.pytorch.converter import Function

_TORCH_MODULES = (torch, torch.nn.functional, torch.linalg, torch.special)
_AVAILABLE = {"torch", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Import:
    module: str
    member: str | None
    alias: str | None

    @property
    def opening(self) -> str:
        return "import" if self.member is None else f"from {self.module} import"

    @property
    def item(self) -> str:
        return (self.member or self.module) + (f" as {self.alias}" if self.alias else "")


@dataclass(frozen=True)
class _Definition:
    source: str
    reads: frozenset[str]


class Definitions:
    def __init__(self, imports: Iterable[Import] = ()) -> None:
        self._bound: dict[str, Import | _Definition] = {entry.item: entry for entry in imports}

    @property
    def names(self) -> set[str]:
        return set(self._bound)

    @property
    def imports(self) -> str:
        """The standard library, then the rest, with one line per module."""
        lines: dict[tuple[bool, bool, str, str], list[str]] = {}
        for entry in self._bound.values():
            if isinstance(entry, Import):
                third_party = entry.module.partition(".")[0] not in sys.stdlib_module_names
                key = (third_party, entry.member is not None, entry.module, entry.opening)
                lines.setdefault(key, []).append(entry.item)
        return "\n\n".join(
            "\n".join(f"{key[-1]} {', '.join(sorted(lines[key]))}" for key in block)
            for _, block in groupby(sorted(lines), key=lambda key: key[0])
        )

    @property
    def sources(self) -> list[str]:
        """Each after those that it reads."""
        return [entry.source for entry in self._bound.values() if isinstance(entry, _Definition)]

    def include(self, function: Function) -> str:
        """Return the expression that names the function in `model.py`."""
        name = getattr(function, "__name__", repr(function))
        for library in _TORCH_MODULES:
            # torch.linalg.det calls itself linalg_det.
            member = name.removeprefix("linalg_").removeprefix("special_")
            if getattr(library, member, None) is function:
                return f"{library.__name__}.{member}"
        module = inspect.getmodule(function)
        if module is None or getattr(module, name, None) is not function:
            raise ValueError(f"Converter `{name}` must be defined at the top level of a module.")
        if _is_available(module.__name__):
            self._bind(name, Import(module.__name__, name, None))
        else:
            self._follow(module, name)
        return name

    def _follow(self, module: ModuleType, name: str, path: frozenset[str] = frozenset()) -> None:
        entry = _top_level(module).get(name)
        if entry is None:
            if name in vars(module):
                raise ValueError(f"`{name}` must be a plain definition in `{module.__name__}`.")
        elif isinstance(entry, _Definition):
            if self._bound.get(name) != entry:
                for needed in sorted(entry.reads - path - {name}):
                    self._follow(module, needed, path | {name})
                self._bind(name, entry)
        elif _is_available(entry.module):
            self._bind(name, entry)
        elif entry.member == name and not inspect.ismodule(getattr(module, name)):
            self._follow(import_module(entry.module), name, path)
        else:
            raise ValueError(
                f"A converter in `{module.__name__}` needs `{entry.module}`, but an exported "
                "model may import only torch and the standard library."
            )

    def _bind(self, name: str, entry: Import | _Definition) -> None:
        if self._bound.setdefault(name, entry) != entry:
            raise ValueError(f"Two converters define `{name}` differently. Rename one.")


def _is_available(module: str) -> bool:
    return module.partition(".")[0] in _AVAILABLE


@cache
def _top_level(module: ModuleType) -> dict[str, Import | _Definition]:
    try:
        source = inspect.getsource(module)
    except (OSError, TypeError) as error:
        raise ValueError(f"The source of `{module.__name__}` is not in a file.") from error
    lines = source.split("\n")
    found: dict[str, Import | _Definition] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Import(names=aliases):
                for alias in aliases:
                    imported = alias.name if alias.asname else alias.name.partition(".")[0]
                    found[alias.asname or imported] = Import(imported, None, alias.asname)
            case ast.ImportFrom(module=origin, names=aliases, level=level):
                origin = resolve_name("." * level + (origin or ""), module.__package__)
                for alias in aliases:
                    found[alias.asname or alias.name] = Import(origin, alias.name, alias.asname)
            case (
                ast.FunctionDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ):
                decorators = getattr(statement, "decorator_list", [])
                first = min(part.lineno for part in (statement, *decorators))
                text = "\n".join(lines[first - 1 : statement.end_lineno])
                found[name] = _Definition(text, _globals_read(statement))
    return found


def _globals_read(statement: ast.stmt) -> frozenset[str]:
    parts = list(ast.walk(statement))
    names = [part for part in parts if isinstance(part, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    local |= {part.arg for part in parts if isinstance(part, ast.arg)}
    local |= {part.name for part in parts if isinstance(part, ast.FunctionDef)}
    return frozenset(name.id for name in names) - local
