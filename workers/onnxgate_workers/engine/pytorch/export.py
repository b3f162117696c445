"""Writes the zip of a model's PyTorch export, and runs what is in such a zip."""

import shutil
import zipfile
from collections.abc import Callable, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file

from onnxgate_workers.engine.pytorch.build import convert
from onnxgate_workers.engine.pytorch.source import render
from onnxgate_workers.engine.pytorch.tensors import to_numpy, to_torch

SOURCE = "model.py"
WEIGHTS = "model.safetensors"


def write_archive(model_path: Path, archive: Path) -> None:
    """Convert the model. The same model always gives the same bytes.

    Raises Invalid with the code `unsupported_model`, and writes nothing, if it cannot be done.
    """
    converted = convert(model_path)
    with TemporaryDirectory(dir=archive.parent) as scratch:
        folder = Path(scratch)
        (folder / SOURCE).write_bytes(render(converted).encode())
        save_file(converted.module.state_dict(), folder / WEIGHTS)
        with zipfile.ZipFile(folder / "archive", "w") as zipped:
            for name in (SOURCE, WEIGHTS):
                member = zipfile.ZipInfo(name)
                member.external_attr = 0o100644 << 16
                # Stated beforehand, the size lets zipfile choose Zip64 where it is needed.
                member.file_size = (folder / name).stat().st_size
                with (folder / name).open("rb") as content, zipped.open(member, "w") as packed:
                    shutil.copyfileobj(content, packed)
        (folder / "archive").replace(archive)


def load_archive(archive: Path, scratch: Path) -> Callable[[Sequence[Any]], list[Any]]:
    """Unpack into `scratch`, and return a function from numpy inputs to numpy outputs.

    Both are in graph order. This runs the archive's code, so pass only what `write_archive` wrote.
    """
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(scratch, [SOURCE, WEIGHTS])
    spec = spec_from_file_location("model", scratch / SOURCE)
    assert spec is not None
    exported = module_from_spec(spec)
    # Not through the loader: its bytecode cache could answer for an earlier archive in `scratch`.
    exec(compile((scratch / SOURCE).read_bytes(), scratch / SOURCE, "exec"), vars(exported))
    model = exported.load()

    def run(inputs: Sequence[Any]) -> list[Any]:
        with torch.no_grad():
            returned = model(*map(to_torch, inputs))
        return [
            to_numpy(value) for value in (returned if isinstance(returned, tuple) else [returned])
        ]

    return run
