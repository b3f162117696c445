"""A warm, thread-free process that forks a child for each call, in milliseconds.

The worker sends a `Launch` and one end of a socket. The child reports on that socket, and is
killed when the worker closes its end, whether by choice or by dying.
"""

import os
import selectors
import signal
import socket
import sys
from contextlib import suppress

from onnxgate.lifetime import finish_loading
from onnxgate_workers.sandbox import child
from onnxgate_workers.sandbox.protocol import MAX_MESSAGE_BYTES, Launch, Message
from onnxgate_workers.sandbox.warmup import warm_up


class Zygote:
    def __init__(self, worker: socket.socket) -> None:
        self._worker = worker
        self._calls: dict[int, socket.socket] = {}
        self._exit_reader, self._exit_writer = socket.socketpair()
        self._exit_writer.setblocking(False)
        signal.set_wakeup_fd(self._exit_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector = selectors.PollSelector()
        self._selector.register(worker, selectors.EVENT_READ)
        self._selector.register(self._exit_reader, selectors.EVENT_READ)

    def serve(self) -> None:
        while True:
            [(ready, _), *_] = self._selector.select()
            if ready.fileobj is self._exit_reader:
                self._exit_reader.recv(4096)
                self._reap()
            elif ready.fileobj is not self._worker:
                self._end(ready.data)
            elif not self._launch():
                break
        signal.set_wakeup_fd(-1)
        for pid in list(self._calls):
            self._end(pid)

    def _launch(self) -> bool:
        _, descriptors, _, _ = socket.recv_fds(self._worker, 1, 1)
        if not descriptors:
            return False
        call = socket.socket(fileno=descriptors[0])
        launch = Launch.model_validate_json(call.recv(MAX_MESSAGE_BYTES))
        if pid := os.fork():
            self._calls[pid] = call
            self._selector.register(call, selectors.EVENT_READ, pid)
            return True
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (
                self._worker,
                self._exit_reader,
                self._exit_writer,
                *self._calls.values(),
            ):
                inherited.close()
            child.run(launch, call)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self._calls:
                    with suppress(OSError):
                        notice = Message(exit_code=os.waitstatus_to_exitcode(status))
                        self._calls[pid].send(b"\n" + notice.line(), socket.MSG_DONTWAIT)
                    self._end(pid, alive=False)

    def _end(self, pid: int, *, alive: bool = True) -> None:
        call = self._calls.pop(pid)
        self._selector.unregister(call)
        call.close()
        if alive:
            os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)  # whatever it started


if __name__ == "__main__":
    warm_up()
    finish_loading()
    Zygote(socket.socket(fileno=int(sys.argv[1]))).serve()
