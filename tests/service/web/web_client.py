"""A client for the pages that needs no browser: it keeps cookies, reads text and sends forms."""

from html.parser import HTMLParser

import httpx

from tests.support.in_process import URL


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.path = response, response.status_code, response.url.path
        self.hidden, self.links, self._words = {}, [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "input" and given.get("type") == "hidden":
            self.hidden[given["name"]] = given.get("value", "")
        if tag == "a":
            self.links.append(given["href"])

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


def publish_versions(client, samples, count, model="m"):
    for _ in range(count):
        client.push(model, samples.model(), goldens=samples.goldens, publish="production")
