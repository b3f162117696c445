"""A whole registry inside the test's process, whose jobs run exactly when the test says.

It has the real application, database, storage and sandbox. Only HTTP and the broker are
left out, which makes it cheap enough for each test to have its own.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from onnxgate import Client
from onnxgate.domain.auth import LOCAL, TokenRequest
from onnxgate.domain.compatibility import API_VERSION, API_VERSION_HEADER
from onnxgate.registry import Registry
from onnxgate.registry.auth import tokens
from onnxgate.server.app import create_app
from onnxgate.settings import Settings
from onnxgate.store import schema
from onnxgate.store.database import Database
from onnxgate_workers.worker.tasks import run_queued_jobs

URL = "http://127.0.0.1"


@cache
def _empty_database():
    """Running the migrations for each test would take a tenth of the quick tier's time."""
    with TemporaryDirectory() as folder:
        schema.migrate(database := Database(Settings(data_dir=folder)))
        database.engine.dispose()
        return Path(folder, "registry.db").read_bytes()


class InProcessRegistry:
    def __init__(self, folder, sandbox, **settings):
        self.registry = Registry(Settings(data_dir=folder, **settings))
        if not (database := Path(folder, "registry.db")).exists() and not settings.get(
            "database_url"
        ):
            database.write_bytes(_empty_database())
        schema.migrate(self.registry.database)
        self.app = create_app(self.registry)
        self._sandbox = sandbox

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.registry.database.engine.dispose()
        self.registry.notifier.app.close()

    def work(self, **worker):
        """Run every queued job of a `pool`."""
        run_queued_jobs(self.registry, self._sandbox, lambda: False, **worker)

    def token(self, name, role, **options):
        request = TokenRequest(name=name, role=role, **options)
        return tokens.create_token(self.registry, LOCAL, request).token

    def http(self, token=None):
        return httpx.Client(
            transport=httpx.WSGITransport(self._application),
            base_url=f"{URL}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
        )

    def _application(self, environ, start_response):
        # httpx hands over the path as text, where WSGI wants its bytes as Latin-1.
        path = environ["PATH_INFO"].encode().decode("latin-1")
        return self.app(environ | {"PATH_INFO": path}, start_response)

    def client(self, name=None, role=None, **options):
        """A client, with a new token if it has a name. Waiting for a job runs the queue."""
        return _InProcessClient(self, self.token(name, role, **options) if name else None)


class _InProcessClient(Client):
    def __init__(self, inproc, token):
        super().__init__(URL, token)
        self._connection.http = self.http = inproc.http(token)
        self.http.headers[API_VERSION_HEADER] = str(API_VERSION)
        self._inproc = inproc

    def wait(self, job, timeout=None):
        self._inproc.work()
        return self.job(job if isinstance(job, str) else job.id)
