"""A relay in front of a test's own server, which counts bytes and can be made to break."""

import math
import selectors
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class FaultyProxy:
    def __init__(self, url):
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target[1]}", f":{self._listener.getsockname()[1]}")
        self.carried = 0
        #: Each connection is cut once it has carried this much.
        self.each = math.inf
        #: The proxy is dead while `carried` is at or above this.
        self.total = math.inf
        self.cuts = 0
        self._silent = False
        self._outages = 0
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def silence(self):
        """As in a failover, a connection that is open during the block stays silent for ever."""
        self._silent = True
        try:
            yield
        finally:
            self._outages += 1
            self._silent = False

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[caller], daemon=True).start()

    def _relay(self, caller):
        with caller, suppress(OSError), socket.create_connection(self._target) as server:
            for end in (caller, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ends = selectors.PollSelector()
            ends.register(caller, selectors.EVENT_READ, server)
            ends.register(server, selectors.EVENT_READ, caller)
            here, outages = 0, self._outages
            while True:
                for key, _ in ends.select():
                    room = min(self.each - here, self.total - self.carried, 2**16)
                    if room <= 0:
                        self.cuts += 1
                        return
                    if not (block := key.fileobj.recv(room)):
                        return
                    if self._silent or outages != self._outages:
                        continue
                    here += len(block)
                    self.carried += len(block)
                    key.data.sendall(block)
                    if here >= self.each or self.carried >= self.total:
                        self.cuts += 1
                        return
