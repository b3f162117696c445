"""The pages, rendered on the server over the same use cases as the API."""

from apiflask import APIFlask


def install_pages(app: APIFlask) -> None:
    pass
