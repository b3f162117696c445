"""Headless Chromium, which records every error and every request that a page makes."""

import re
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


class BrowserTab:
    def __init__(self, browser, url, **options):
        self.url = url
        self.errors, self.requests = [], []
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(60_000)
        self.context.route(re.compile(f"^(?!{re.escape(url)}/)"), self._block)
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.context.on("console", self._record_console_error)
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.page = self.context.new_page()

    def sign_in(self, token):
        self.page.goto("/sign-in")
        self.page.get_by_label("Token").fill(token)
        self.page.get_by_role("button", name="Sign in").click()
        self.page.wait_for_url(f"{self.url}/")
        return self.page

    def _block(self, route):
        self.errors.append(f"A request left the server: {route.request.url}")
        route.abort()

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)
