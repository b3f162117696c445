"""Real processes on free loopback ports: onnxgate in both set-ups, PostgreSQL and Redis."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import httpx
import psycopg
import pytest

from onnxgate import Client
from tests.support import ROOT
from tests.support.tiers import require_slow_tier

#: CI also points this at the command of an installed wheel.
ONNXGATE = os.environ.get("ONNXGATE_TEST_COMMAND") or str(
    Path(sys.executable).with_name("onnxgate")
)


def free_port():
    """A port that the system gives to nobody else while a server starts on it.

    A closed connection leaves it in TIME_WAIT for a minute, and servers can still bind to it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
        return listener.getsockname()[1]


def eventually(condition, what="the condition", seconds=90):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def environment(**settings):
    """This process's environment, with only the given onnxgate settings and a plain allocator."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ONNXGATE_", "GLIBC_"))}
    return inherited | {f"ONNXGATE_{name.upper()}": str(value) for name, value in settings.items()}


def run_cli(*arguments, cwd=None, **settings):
    require_slow_tier("runs the command in a new process")
    command = [ONNXGATE, *map(str, arguments)]
    env = environment(**settings)
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=600)


def descendants(pid):
    listing = subprocess.run(
        ["ps", "-ww", "-eo", "pid=,ppid=,args="], capture_output=True, text=True
    )
    rows = [line.split(None, 2) for line in listing.stdout.splitlines()]
    found, parents = {}, {pid}
    while children := {int(p): args for p, parent, args in rows if int(parent) in parents}:
        found |= children
        parents = set(children)
    return found


def children_of(pid):
    """Faster than `ps`, which matters when a child lives for a few milliseconds."""
    found = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found


def is_running(pid):
    return "<defunct>" not in descendants(0).get(pid, "<defunct>")


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def answers(url):
    try:
        # Loading the certificates would take the cores from the server that is starting.
        return httpx.get(url, timeout=5, verify=False).is_success
    except httpx.TransportError:
        return False


class Process:
    """A command that logs to a file, and that can be stopped, killed and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **options):
        require_slow_tier("starts a server")
        self._command, self.log, self._options = [str(word) for word in command], log, options
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self.popen.pid

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self._command, stdout=log, stderr=log, start_new_session=True, **self._options
            )

    def until(self, condition, what):
        def holds():
            assert self.popen.poll() is None, self.log.read_text()
            return condition()

        try:
            eventually(holds, what)
        except BaseException:
            self.kill()
            raise

    def stop(self):
        self.popen.send_signal(signal.SIGCONT)
        self.popen.send_signal(self.stop_signal)
        try:
            return self.popen.wait(timeout=40)
        finally:
            self.kill()

    def kill(self):
        if self.popen.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()


class Server(Process):
    """`onnxgate serve`, or with `verb="api"` the API alone. Other keywords are settings."""

    def __init__(self, folder, *options, verb="serve", **settings):
        folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.data_dir = settings.pop("data_dir", folder / "data")
        env = environment(data_dir=self.data_dir, **settings)
        super().__init__([ONNXGATE, verb, "--port", port, *options], folder / "log", env=env)

    def start(self):
        super().start()
        self.until(lambda: answers(f"{self.url}/healthz"), "the API")

    def client(self, token=None):
        return Client(self.url, token)

    def http(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120)

    def cli(self, *arguments, cwd=None, token=""):
        return run_cli(*arguments, cwd=cwd, url=self.url, token=token)


class Worker(Process):
    """`onnxgate worker`. With `skew`, its clock is that many seconds ahead, and can be set."""

    def __init__(self, folder, *options, env=None, skew=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        env = environment(**{"data_dir": folder / "data"} | settings) | (env or {})
        command, self._skew = [ONNXGATE], folder / "skew"
        if skew is not None:
            self._skew.write_text(str(skew))
            command = [sys.executable, "-P", ROOT / "tests/support/skewed_clock.py", self._skew]
        super().__init__([*command, "worker", *options], folder / "log", env=env)

    def set_clock(self, skew):
        self._skew.write_text(str(skew))
        self.popen.send_signal(signal.SIGUSR1)


class Redis(Process):
    def __init__(self, folder, certificate=None):
        """With `certificate`, a PEM file that also has its key, it speaks only TLS."""
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", folder]
        if certificate:
            self.url = self.url.replace("redis:", "rediss:")
            options += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
            options += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
        super().__init__(["redis-server", *options], folder / f"redis-{self.port}.log")

    def start(self):
        super().start()
        self.until(lambda: _listens(self.port), "Redis")


class Postgres(Process):
    stop_signal = signal.SIGINT  # the fast shutdown

    def __init__(self, *, durable=False):
        programs = _postgres_programs()
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="onnxgate-postgres-"))
        self.owner = owner = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        if owner:
            shutil.chown(self.folder, "nobody")
        data = self.folder / "data"
        initdb = [programs / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-sync", "--no-locale"], check=True, capture_output=True, **owner
        )
        self.port = free_port()
        options = ["-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", 200]
        command = [programs / "postgres", *options, *([] if durable else ["-F"])]
        super().__init__(command, self.folder / "log", **owner)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        super().start()
        self.until(self._accepts, "PostgreSQL")

    def new_database(self):
        name = f"registry_{uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def _accepts(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False


class PgBouncer(Process):
    """In transaction mode. It resets each session after every transaction, so that any state
    which onnxgate left in one would be missed at once."""

    def __init__(self, postgres):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            pytest.skip("pgbouncer is not installed")
        self._postgres, self.port = postgres, free_port()
        (users := postgres.folder / f"users-{self.port}").write_text('"postgres" ""')
        (config := postgres.folder / f"pgbouncer-{self.port}.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_reset_query_always = 1\n"
        )
        super().__init__([program, config], config.with_suffix(".log"), **postgres.owner)
        self.until(lambda: _listens(self.port), "PgBouncer")

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")


def shared_settings(folder, postgres, redis):
    """The settings of a new, migrated registry on many machines."""
    settings = {
        "database_url": postgres.new_database(),
        "broker_url": redis.url,
        "storage_url": folder / "storage",
    }
    migrated = run_cli("migrate", data_dir=folder / "migrate", **settings)
    assert migrated.returncode == 0, migrated.stderr
    return settings


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _postgres_programs():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    for initdb in [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *on_path]:
        if initdb.with_name("postgres").exists():
            return initdb.parent
    pytest.skip("PostgreSQL's server is not installed")


def tool(name):
    folders = [ROOT / ".cache/tools/bin", Path(sys.executable).parent, os.environ["PATH"]]
    path = os.pathsep.join(map(str, folders))
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")
