"""The tutorial and the README's first example work as pasted, and print what the page shows."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.support import ROOT
from tests.support.servers import free_port

END_OF_BLOCK = "=== end of block ==="
#: However the script ends, its server stops first.
STOP_SERVER_ON_EXIT = "trap 'status=$?; set +e; kill $(jobs -p) 2>&-; wait; exit $status' EXIT"
TIMEOUT_SECONDS = 180

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")


def shell_blocks(page: Path) -> list[tuple[str, str]]:
    """Each shell block of a page, with the text block that directly follows it, or else ""."""
    pattern = r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


def paste(script: str, folder: Path, **variables: str) -> tuple[int, str]:
    """Run a script in a copy of the clone's examples, up to the first command that fails.

    Returns the exit status and the output. `mktemp` makes its folders in `folder`.
    """
    shutil.copytree(ROOT / "examples", folder / "clone" / "examples")
    env = {name: value for name, value in os.environ.items() if not name.startswith("ONNXGATE_")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    env |= {"TMPDIR": str(folder), "ONNXGATE_CLIENT_CACHE": str(folder / "cache"), **variables}
    log = folder / "output.txt"
    with log.open("wb") as output:
        shell = subprocess.Popen(
            ["bash", "-eu", "-c", f"{STOP_SERVER_ON_EXIT}\n{script}"],
            cwd=folder / "clone",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(TIMEOUT_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # the server's children end with their parent
    return shell.wait(), log.read_text("utf-8")


def matches(shown: str, printed: str) -> bool:
    """Whether a page shows this output, where `…` is any text, and alone any number of lines."""

    def lines(text: str) -> list[str]:
        return [" ".join(line.split()) + "\n" for line in text.strip().splitlines()]

    pattern = "".join(
        r"(?:.*\n)*" if line == "…\n" else re.escape(line).replace("…", ".*")
        for line in lines(shown)
    )
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


def assert_served_is_the_renamed_first_model(folder: Path) -> None:
    [work] = [path.parent for path in folder.glob("*/inputs.npz")]
    batch = np.load(work / "inputs.npz")["x"]
    original = onnxruntime.InferenceSession(work / "model.onnx")
    served = onnxruntime.InferenceSession(work / "served" / "model.onnx")

    assert np.array_equal(served.run(None, {"rgb": batch}), original.run(None, {"x": batch}))


@pytest.mark.slow
def test_the_tutorial_runs_from_top_to_bottom_and_prints_what_it_shows(tmp_path):
    page = ROOT / "docs" / "tutorial.md"
    blocks = shell_blocks(page)
    assert sum(bool(shown) for _, shown in blocks) == page.read_text("utf-8").count("```text") > 0

    status, output = paste(
        "".join(f"{code}echo '{END_OF_BLOCK}'\n" for code, _ in blocks), tmp_path
    )

    assert status == 0, output
    for (code, shown), printed in zip(blocks, output.split(END_OF_BLOCK)[:-1], strict=True):
        assert not shown or matches(shown, printed), f"{code}\nprinted:{printed}\nshown:\n{shown}"
    assert_served_is_the_renamed_first_model(tmp_path)


def test_the_readmes_first_example_publishes_one_model_and_blocks_the_other(tmp_path):
    """The quick tier's one real server."""
    script, _ = shell_blocks(ROOT / "README.md")[0]
    port = free_port()
    install, script = script.split("\n", 1)
    assert install == "pip install ." and script.count("onnxgate serve") == 1
    script = script.replace("onnxgate serve", f"onnxgate serve --port {port}")

    status, output = paste(script, tmp_path, ONNXGATE_URL=f"http://127.0.0.1:{port}")

    assert status == 1, output
    assert re.search(r"colours:4.* failed", output) and re.search(r"fail +regression", output)
    assert_served_is_the_renamed_first_model(tmp_path)


def test_output_that_differs_from_the_page_is_noticed():
    shown = "2  passed … Uploaded\n…\nExit status: 1\n"

    assert matches(shown, "2 passed 288 bytes Uploaded\none\ntwo\nExit status: 1\n")
    assert not matches(shown, "2 failed 288 bytes Uploaded\nExit status: 1\n")
    assert not matches(shown, "2 passed 288 bytes Uploaded\nExit status: 3\n")
    assert not matches(shown, "2 passed 288 bytes Uploaded\nExit status: 1\nTraceback\n")
