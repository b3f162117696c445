"""An older onnxruntime for a second pool of workers, installed once into `.cache`."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.support import ROOT
from tests.support.servers import tool

VERSION = "1.17.3"
#: As docs/workers.md gives them. This release loads nothing newer than IR version 9.
REQUIREMENTS = f"onnxruntime=={VERSION} numpy==1.26.4 ml-dtypes==0.5.4 pyarrow==21.0.0"


def old_runtime():
    """The environment of a process that imports these packages in place of the usual ones."""
    folder = ROOT / ".cache" / f"onnxruntime-{VERSION}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        partial = mkdtemp(dir=folder.parent)
        install = [tool("uv"), "pip", "install", "--python", sys.executable, "--target", partial]
        options = ["--no-deps", "--only-binary=:all:", "--compile-bytecode"]
        done = subprocess.run([*install, *options, *REQUIREMENTS.split()], capture_output=True)
        if done.returncode:
            pytest.skip(f"onnxruntime {VERSION} could not be installed: {done.stderr.decode()}")
        with suppress(OSError):  # another test has just done it
            Path(partial).rename(folder)
    paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}
