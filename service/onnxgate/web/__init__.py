"""The pages, rendered on the server over the same use cases as the API."""

from pathlib import Path

from apiflask import APIFlask
from flask import Response, request, send_from_directory
from werkzeug.exceptions import MethodNotAllowed, NotFound

from onnxgate.api.context import allow
from onnxgate.web import actions, activity, graph, models, session, versions
from onnxgate.web.shell import error_page, finish, page_blueprint

blueprint = page_blueprint("static")


def install_pages(app: APIFlask) -> None:
    app.register_blueprint(blueprint)
    for module in (models, versions, graph, actions, activity, session):
        app.register_blueprint(module.blueprint)


@blueprint.get("/static/<name>")
@allow("anyone")
def file(name: str) -> Response:
    return send_from_directory(Path(__file__).with_name("static"), name)


@blueprint.before_app_request
def _unknown_page() -> Response | None:
    """A request that matches no route belongs to no blueprint, and would get the API's error."""
    error = request.routing_exception
    if isinstance(error, NotFound | MethodNotAllowed) and request.path.split("/")[1] != "api":
        return finish(error_page(error))
    return None
