"""URLs that pages and templates link to."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

from flask import request, url_for

from onnxgate.api.common.context import current_registry

#: The URL rule that the forms about one version start with.
VERSION = "/models/<name>/versions/<int:number>"
_MAX_TRAIL = 12


def model_url(model: str) -> str:
    return url_for("model_pages.model", name=model)


def version_url(model: str, ref: int | str) -> str:
    return url_for("version_pages.version", name=model, ref=ref)


def job_url(key: str) -> str:
    return url_for("job_pages.job", key=key)


def compare_url(model: str, old: int | str, new: int | str) -> str:
    return url_for("inspection_pages.compare", name=model, old=old, new=new)


def server_url() -> str:
    return (current_registry().settings.public_url or request.url_root).rstrip("/")


def this_page(**changes: str | None) -> str:
    query = {key: text for key, text in {**request.args.to_dict(), **changes}.items() if text}
    return quote(request.script_root + request.path) + (f"?{urlencode(query)}" if query else "")


class PageUrls(NamedTuple):
    first: str | None
    previous: str | None
    next: str | None


def page_urls(key: str, next_cursor: str | None) -> PageUrls:
    """A cursor leads only forward, so the query also keeps those of the last pages before."""
    trail_key, cursor = f"{key}_trail", request.args.get(key)
    trail = request.args[trail_key].split(",") if trail_key in request.args else []

    def url(cursor: str | None, trail: list[str]) -> str:
        return this_page(**{key: cursor, trail_key: ",".join(trail[-_MAX_TRAIL:])})

    # `-` stands for the first page, which has no cursor.
    previous = url(None if trail[-1] == "-" else trail[-1], trail[:-1]) if trail else None
    return PageUrls(
        first=url(None, []) if cursor else None,
        previous=previous,
        next=url(next_cursor, [*trail, cursor or "-"]) if next_cursor else None,
    )
