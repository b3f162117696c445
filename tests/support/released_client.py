"""The Python client of release 0.1.0, to run against today's server.

Its source is in the repository, so that a clone without history has it too. It was made with
`git archive --format=zip RELEASE:service onnxgate/__init__.py onnxgate/client onnxgate/domain`.
"""

import atexit
import re
import shutil
import sys
import tempfile
import zipfile
from functools import cache
from importlib import import_module
from pathlib import Path

from tests.support import ROOT
from tests.support.in_process import URL

ARCHIVE = ROOT / "tests/compatibility/clients/0.1.0.zip"
PACKAGE = "onnxgate_0_1_0"


@cache
def released_package():
    """The released `onnxgate`, with its `Client` and `Problem`, imported under another name."""
    folder = Path(tempfile.mkdtemp(prefix=PACKAGE))
    atexit.register(shutil.rmtree, folder)
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    for path in (folder / "onnxgate").rename(folder / PACKAGE).rglob("*.py"):
        source = path.read_text("utf-8")
        path.write_text(re.sub(r"\bonnxgate(?=\.(client|domain)\b)", PACKAGE, source), "utf-8")
    sys.path.append(str(folder))
    return import_module(PACKAGE)


def released_client(inproc, token=None):
    """Like `inproc.client()`. For a real server, use `released_package().Client(server.url)`."""

    class InProcessClient(released_package().Client):
        def wait(self, job, timeout=None):
            inproc.work()
            return self.job(job if isinstance(job, str) else job.id)

    client = InProcessClient(URL, token)
    client._http = inproc.http(token)
    return client


def read_everything(client):
    """Make an admin's client parse every list in the registry. It raises if it cannot."""
    for job in client.jobs():
        client.job(job.id)
    client.tokens()
    client.events()
    for webhook in client.webhooks():
        client.webhook_deliveries(webhook.name)
    for model in client.models():
        client.goldens(model.name)
        client.policy_revisions(model.name)
        for alias in model.aliases:
            client.resolve(model.name, alias)
        moves = client.events(model.name, kind="alias")
        created = client.events(model.name, kind="model.created")[0]
        for alias in {move.details["alias"] for move in moves if move.id > created.id}:
            client.alias_history(model.name, alias)
        for version in client.history(model.name):
            client.reports(model.name, version.version)
            client.approvals(model.name, version.version)
