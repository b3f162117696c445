"""Gunicorn's web processes are forks, and must not miss a signal that comes while they start."""

import signal
import sys

import pytest

from tests.support.servers import Process, children_of, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")

#: The command, with every fork slow to start, as on a busy machine.
ONNXGATE_WITH_SLOW_FORKS = """
import os, time
from onnxgate.cli.main import main

os.register_at_fork(after_in_child=lambda: time.sleep(2))
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_web_process_that_is_still_starting_stops_with_the_api(inproc, tmp_path, stop):
    command = [sys.executable, "-c", ONNXGATE_WITH_SLOW_FORKS, "api", "--port", 0]
    env = environment(data_dir=inproc.registry.settings.data_dir, drain_seconds=600)

    with Process(command, tmp_path / "log", env=env) as api:
        api.until(lambda: len(children_of(api.pid)) == 2, "both web processes")
        api.popen.send_signal(stop)

        assert api.popen.wait(40) == 0
    assert "Traceback" not in api.log.read_text()
