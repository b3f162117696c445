"""The two set-ups as real processes, and the faults that the drill does to them.

Every signal goes by id to a process that a deployment started, or to one of its descendants.
"""

import os
import signal
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from itertools import product
from pathlib import Path
from threading import Timer

import redis as redis_client

from tests.support import slow_clients
from tests.support.faulty_proxy import FaultyProxy
from tests.support.servers import (
    Postgres,
    Redis,
    Server,
    Worker,
    answers,
    children_of,
    descendants,
    eventually,
    shared_settings,
)

LEASE_SECONDS = 3
#: Faults come so thick that several can hit one job, which five attempts would then give up.
TUNING = {"lease_seconds": LEASE_SECONDS, "max_attempts": 20, "log_format": "json"}
TUNING |= {"database_timeout_seconds": 2, "api_transfers": 16, "api_threads": 8}
#: A model that is too large for a socket's buffer.
LARGE_MODEL = "large"


def send(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


class Deployment:
    """Each fault gives False if it found nothing at work to hit, and is then tried again."""

    def __init__(self, stack, random):
        self.random = random
        self.stalls = stack.enter_context(ExitStack())
        self._frozen = set()
        self._thaws = []

    def recover(self):
        """End the faults that last."""
        self.stalls.close()
        for thaw in self._thaws:
            thaw.join()

    def stall_clients(self):
        """More of each kind than there are threads. They stay until the next such fault."""
        self.stalls.close()
        for url, kind in product(self.urls, slow_clients.KINDS):
            eventually(lambda url=url: answers(f"{url}/healthz"), "the API")
            self.stalls.enter_context(slow_clients.stalled(url, kind, 30, LARGE_MODEL))
        return True

    def kill_child(self):
        busy = self._busy()
        return bool(busy) and send(busy[1], signal.SIGKILL)

    def kill_worker(self):
        if not (busy := self._busy()):
            return False
        send(busy[0], signal.SIGKILL)
        self.revive(busy[0])
        return True

    def freeze_worker(self):
        """For longer than its lease. The next faults come meanwhile."""
        if not (busy := self._busy()):
            return False
        self._frozen.add(worker := busy[0])
        send(worker, signal.SIGSTOP)
        self._thaws.append(thaw := Timer(LEASE_SECONDS + 2, self._thaw, [worker]))
        thaw.start()
        return True

    def _thaw(self, worker):
        send(worker, signal.SIGCONT)
        self._frozen.remove(worker)

    def revive(self, worker):
        pass

    def _busy(self):
        """A worker that is in the middle of a job, and its sandbox's child."""
        pairs = [
            (worker, child)
            for worker in self.worker_ids()
            if worker not in self._frozen
            for zygote in children_of(worker)
            for child in children_of(zygote)
        ]
        return self.random.choice(pairs) if pairs else None


class Cluster(Deployment):
    """PostgreSQL, Redis, two API processes and three workers, of which two can be out at once."""

    FAULTS = (
        "kill_child",
        "kill_worker",
        "kill_api",
        "freeze_worker",
        "empty_broker",
        "restart_database",
        "restart_broker",
        "skew_clock",
        "silence_database",
        "stall_clients",
    )

    def __init__(self, stack, folder, random):
        super().__init__(stack, random)
        self.postgres = stack.enter_context(Postgres())
        self.redis = stack.enter_context(Redis(folder))
        self.settings = shared_settings(folder, self.postgres, self.redis) | TUNING
        direct = self.settings["database_url"]
        self.network = stack.enter_context(closing(FaultyProxy(direct)))
        self.settings["database_url"] = self.network.url
        self.workers = [
            stack.enter_context(Worker(folder / f"worker-{n}", skew=0, **self.settings))
            for n in (1, 2, 3)
        ]
        self.apis = [
            stack.enter_context(
                Server(folder / f"api-{n}", "--processes", 1, verb="api", **self.settings)
            )
            for n in (1, 2)
        ]
        for worker in self.workers:
            self._await_start(worker)
        self.urls = [api.url for api in self.apis]
        self.processes = self.workers + self.apis
        self.settings |= {"data_dir": folder / "operator", "database_url": direct}
        self.settings["database_timeout_seconds"] = 600

    def worker_ids(self):
        return [worker.pid for worker in self.workers]

    def revive(self, worker):
        [dead] = [each for each in self.workers if each.pid == worker]
        dead.kill()
        dead.start()
        self._await_start(dead)

    def _await_start(self, worker):
        """A worker refuses to start without its database, so the next fault has to wait."""
        worker.until(lambda: children_of(worker.pid), "the worker's sandbox")

    def kill_api(self):
        api = self.random.choice(self.apis)
        api.kill()
        api.start()
        return True

    def empty_broker(self):
        with redis_client.Redis.from_url(self.redis.url) as broker:
            return broker.flushall()

    def skew_clock(self):
        """A worker's clock jumps by much more than a lease, and stays wrong."""
        if not self._busy():
            return False
        self.random.choice(self.workers).set_clock(self.random.choice([20, 3600, -20]))
        return True

    def silence_database(self):
        if not self._busy():
            return False
        with self.network.silence():
            time.sleep(1)
        return True

    def restart_broker(self):
        self.redis.kill()
        self.redis.start()
        return True

    def restart_database(self):
        """Half of the time without a checkpoint, so that PostgreSQL has to recover."""
        self.postgres.popen.send_signal(self.random.choice([signal.SIGINT, signal.SIGQUIT]))
        self.postgres.popen.wait()
        self.postgres.start()
        return True


class Embedded(Deployment):
    """`onnxgate serve` on SQLite, which has to restart its own children."""

    FAULTS = (
        "kill_child",
        "kill_worker",
        "kill_api",
        "freeze_worker",
        "empty_broker",
        "kill_all",
        "stall_clients",
    )

    def __init__(self, stack, folder, random):
        super().__init__(stack, random)
        self.server = stack.enter_context(Server(folder, "--processes", 1, **TUNING))
        self.urls, self.processes = [self.server.url], [self.server]
        self.settings = TUNING | {"data_dir": self.server.data_dir}

    def worker_ids(self):
        return self._children("onnxgate: worker")

    def kill_api(self):
        return any(send(api, signal.SIGKILL) for api in self._children("[onnxgate api]"))

    def empty_broker(self):
        with closing(sqlite3.connect(self.server.data_dir / "broker.db", 30)) as broker, broker:
            broker.execute("DELETE FROM kombu_message")
        return True

    def kill_all(self):
        if not self._busy():
            return False
        family = descendants(self.server.pid)
        self.server.kill()
        for pid in family:
            send(pid, signal.SIGKILL)
        self.server.start()
        return True

    def _children(self, title):
        found = []
        for pid in children_of(self.server.pid):
            with suppress(OSError):
                if title in Path(f"/proc/{pid}/cmdline").read_text():
                    found.append(pid)
        return found
