"""`onnxgate` on a machine whose clock is wrong: python skewed_clock.py FILE ARGUMENTS

The clock is ahead by the seconds that FILE holds, which are read again on SIGUSR1.
"""

import signal
import sys
from pathlib import Path

import time_machine

from onnxgate.cli.main import main

if __name__ == "__main__":
    file = Path(sys.argv.pop(1))

    def skewed_time():
        return time_machine.escape_hatch.time.time() + float(file.read_text())

    clock = time_machine.travel(0).start()
    clock.move_to(skewed_time())
    signal.signal(signal.SIGUSR1, lambda *_: clock.move_to(skewed_time()))
    main()
