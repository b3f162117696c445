"""Take a small classifier through a real registry: upload, rename, gate, publish, and block."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from make_model import CENTRES, COLOURS, classifier

from onnxgate import Client

ONNXGATE = Path(sys.executable).with_name("onnxgate")
#: Named as an exporter would leave it.
GRAPH = """
    <ir_version: 8, opset_import: ["": 17]>
    colours (float[batch, 3] "input.1") => (float[batch, 5] "/Softmax_output_0") {
        closeness = Gemm <transB = 1> ("input.1", weight, bias)
        "/Softmax_output_0" = Softmax(closeness)
    }
"""
PUSH = (
    "push colours {} --goldens sample.npz --rename input.1=rgb "
    "--rename /Softmax_output_0=probabilities --publish production"
)


def save_classifier(path: Path, *, swap_channels: bool = False) -> None:
    """A model that names the nearest colour."""
    centres = CENTRES[:, ::-1] if swap_channels else CENTRES
    onnx.save(classifier(centres, sharpness=10, graph=GRAPH), path)


@contextmanager
def registry() -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ["ONNXGATE_URL"] = f"http://127.0.0.1:{port}"
    print(f"$ onnxgate serve --port {port} &", flush=True)
    command = [str(ONNXGATE), "serve", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert server.stdout is not None
            print(server.stdout.readline().decode(), end="")  # its first line says that it listens
            yield
        finally:
            server.terminate()


def run(why: str, arguments: str, *, expect: int = 0) -> None:
    print(f"\n# {why}\n$ onnxgate {arguments}", flush=True)
    status = subprocess.run([ONNXGATE, *shlex.split(arguments)], check=False).returncode
    if status:
        print(f"(exit status {status})")
    if status != expect:
        sys.exit(f"The demo expected exit status {expect}.")


def main() -> None:
    save_classifier(Path("good.onnx"))
    save_classifier(Path("bad.onnx"), swap_channels=True)
    inputs = np.random.default_rng(0).random((16, 3), np.float32)
    np.savez("sample.npz", allow_pickle=False, **{"input.1": inputs})

    with registry():
        run("Upload, record goldens, rename, prove and publish.", PUSH.format("good.onnx"))
        run("The same, with red and blue swapped by mistake.", PUSH.format("bad.onnx"), expect=1)
        run("Production has not moved.", "history colours")
        run("Fetch what is published.", "pull colours@production -o served")
        with Client() as client:
            session = client.session("colours", "production")
        [[probabilities]] = session.run(["probabilities"], {"rgb": [[1.0, 0.5, 0.0]]})
        colour = list(COLOURS)[probabilities.argmax()]
        print(f"\nThe published model calls (1, 0.5, 0) {colour}, at {probabilities.max():.0%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("ONNXGATE_")]:
            del os.environ[name]  # the demo must not touch a real registry
        os.environ["ONNXGATE_CLIENT_CACHE"] = folder
        os.chdir(folder)
        main()
