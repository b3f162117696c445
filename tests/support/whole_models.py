"""Folders as an exporter leaves them: graphs with other files around them."""

import shutil

import numpy as np

from tests.support.models import FEED
from tests.support.serving import contents


def export(samples, files):
    """A new folder. Text is written as it is, a path is copied, and a number scales a new graph."""
    folder = samples.folder / f"export_{len(list(samples.folder.iterdir()))}"
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            graph = samples.model(content) if isinstance(content, int | float) else content
            shutil.copyfile(graph, folder / path)
    return folder


def goldens_for(samples, *graphs):
    folder = samples.folder / f"goldens_{'_'.join(graphs)}"
    for graph in graphs:
        (folder / graph).mkdir(parents=True, exist_ok=True)
        np.savez(folder / graph / "case.npz", x=FEED)
    return folder


def visible(folder):
    """Each file's digest by its path, without what a pull or a sync keeps for itself."""
    return {path: digest for path, digest in contents(folder).items() if path != ".onnxgate"}
