"""URLs that pages and templates link to."""

from urllib.parse import quote, urlencode

from flask import request, url_for

from onnxgate.api.common.context import current_registry

#: The URL rule that the forms about one version start with.
VERSION = "/models/<name>/versions/<int:number>"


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
