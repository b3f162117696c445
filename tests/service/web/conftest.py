from threading import Thread

import pytest
from werkzeug.serving import make_server

from tests.service.web.browser import BrowserTab, chromium
from tests.service.web.web_client import WebClient


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    tabs = []

    def open_tab(url, **options):
        tabs.append(BrowserTab(browser, url, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def serve():
    """Put an in-process registry's application on a port. Jobs still run only when told to."""
    servers = []

    def serve(app):
        servers.append(server := make_server("127.0.0.1", 0, app, threaded=True))
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return f"http://127.0.0.1:{server.port}"

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture
def web(inproc):
    """The pages, as an approver who has made none of the versions."""
    return WebClient(inproc.app, inproc.token("alice", "approver"))


@pytest.fixture
def inproc_url(inproc, serve):
    return serve(inproc.app)
