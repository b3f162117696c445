"""A client for the pages that needs no browser: it keeps cookies, reads text and sends forms."""

import re
from collections import defaultdict
from html.parser import HTMLParser

import httpx

from tests.support.in_process import URL

_NOT_A_PAGE = re.compile(r"^/docs|/files/|\.(zip|npz|gz|csv)$|#")


class Form:
    def __init__(self, action):
        self.action, self.fields = action, defaultdict(list)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.path = response, response.status_code, response.url.path
        self.hidden, self.links, self._words = {}, [], []
        self.buttons = {}
        """By its text, each button of a form that posts: the form, and the button's own field."""
        self._form = self._button = None
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "input" and given.get("type") == "hidden":
            self.hidden[given["name"]] = given.get("value", "")
        if tag == "a":
            self.links.append(given["href"])
        if tag == "form" and given.get("method") == "post":
            self._form = Form(given.get("action") or self.response.url)
        if self._form and tag == "input" and (given.get("type") == "hidden" or "checked" in given):
            self._form.fields[given["name"]].append(given.get("value", "on"))
        if self._form and tag == "button":
            self._button = given, len(self._words)

    def handle_endtag(self, tag):
        if tag == "button" and self._button:
            (given, start), self._button = self._button, None
            own = {given["name"]: given.get("value", "")} if "name" in given else {}
            self.buttons["".join(self._words[start:]).strip()] = self._form, own
        if tag == "form":
            self._form = None

    def handle_data(self, data):
        self._words.append(data)


class WebClient:
    def __init__(self, app, token=None):
        transport = httpx.WSGITransport(app)
        self.http = httpx.Client(transport=transport, base_url=URL, follow_redirects=True)
        if token:
            assert self.submit("/sign-in", token=token).path == "/"

    def get(self, path, **options):
        return Page(self.http.get(path, **options))

    def submit(self, form, /, to=None, headers=None, **fields):
        """Send the hidden fields of a page (or of the page at a path) with these."""
        form = self.get(form) if isinstance(form, str) else form
        target = to or form.response.url
        return Page(self.http.post(target, data=form.hidden | fields, headers=headers))

    def click(self, page, label, /, **entries):
        """Send a form as a browser does when this button is clicked."""
        page = self.get(page) if isinstance(page, str) else page
        form, own = page.buttons[label]
        return Page(self.http.post(form.action, data=form.fields | own | entries))

    def crawl(self):
        """Every page that links lead to, by its path."""
        pages, queue = {}, ["/"]
        while queue:
            link = queue.pop()
            path = link.partition("?")[0]
            if path not in pages and path.startswith("/") and not _NOT_A_PAGE.search(path):
                pages[path] = self.get(link)
                queue += pages[path].links
        return pages


def publish_versions(client, samples, count, model="m"):
    for _ in range(count):
        client.push(model, samples.model(), goldens=samples.goldens, publish="production")
