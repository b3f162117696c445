"""Headless Chromium, which notes every complaint and every request that a page makes."""

import shutil
from contextlib import contextmanager

import pytest

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=60_000)  # it only keeps a broken test from hanging
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


class Tab:
    def __init__(self, browser, url, **options):
        self.url = url
        self.complaints, self.requests = [], []
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(60_000)
        self.context.route(self._is_elsewhere, self._refuse)
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.context.on("console", self._hear)
        self.context.on("weberror", lambda error: self.complaints.append(str(error.error)))
        self.page = self.context.new_page()

    def sign_in(self, token):
        self.page.goto("/sign-in")
        self.page.get_by_label("Token").fill(token)
        self.page.get_by_role("button", name="Sign in").click()
        self.page.wait_for_url(f"{self.url}/")
        return self.page

    def _is_elsewhere(self, url):
        return not url.startswith(f"{self.url}/")

    def _refuse(self, route):
        self.complaints.append(f"A request left the server: {route.request.url}")
        route.abort()

    def _hear(self, message):
        if message.type == "error":
            self.complaints.append(message.text)
