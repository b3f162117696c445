"""The OpenAPI description, and a page to read it that needs no other host."""

import json
import re
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from apiflask import APIBlueprint, APIFlask
from flask import Response, current_app, jsonify, send_from_directory

from onnxgate.api.common.context import Access, access_of, allow
from onnxgate.api.common.errors import PROBLEM_JSON
from onnxgate.domain.base import ProblemView

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_SCHEMAS = "#/components/schemas/"
_PAGE_FOLDER = Path(__file__).with_name("docs_page")
_PAGE_CSP = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Repeating a request with the same key gives the same job.",
    "schema": {"type": "string", "maxLength": 255},
}
_PROBLEM = {PROBLEM_JSON: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
#: By status, the response's name and meaning. A problem's `code` tells the exact cause.
_ERRORS = {
    "401": ("Unauthorized", "The token is missing, unknown, expired or revoked"),
    "403": ("Forbidden", "The token's role is too low, or the model is outside its scope"),
    "404": ("NotFound", "What the request names does not exist, or was deleted"),
    "409": ("Conflict", "The current state does not allow it. `reasons` may list several causes"),
    "413": ("TooLarge", "The body is over a limit, which `detail` names"),
    "422": ("Invalid", "A field or parameter is unknown, missing or invalid"),
    "4XX": ("OtherRefusal", "Another refusal, such as of a body that broke off"),
    "5XX": ("ServerError", "The server is busy or unavailable (503), is full (507), or failed"),
}
#: In the order of the reference page. Generated clients name their classes after the tags, so a
#: route keeps its tag whichever module it is in.
_TAGS = (
    *("Operations", "Models", "Versions", "Uploads", "Goldens", "Aliases", "Jobs"),
    *("Inspection", "Bundles", "Evidence", "Exports", "Tokens", "Hooks", "Maintenance"),
)

#: Generated clients name their types after the schemas, so a schema keeps its released name.
_RELEASED_NAMES = {"RecheckRequest": "Publishing"}

blueprint = APIBlueprint("api_docs", __name__, enable_openapi=False)


def install(app: APIFlask) -> None:
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        AUTO_SERVERS=False,
        AUTO_200_RESPONSE=False,
        AUTO_404_RESPONSE=False,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
        SECURITY_SCHEMES={"token": {"type": "http", "scheme": "bearer"}},
    )
    app.spec_processor(partial(_complete, app))
    app.register_blueprint(blueprint)


def takes_file(*more_fields: str, document: dict[str, Any] | None = None) -> dict[str, Any]:
    """`extensions` for a route whose body is a file, raw or multipart, or else a `document`."""
    fields = dict.fromkeys(("file", *more_fields), _BINARY["schema"])
    content = {
        "application/octet-stream": _BINARY,
        "multipart/form-data": {"schema": {"type": "object", "properties": fields}},
    }
    return {"x-body": content | ({"application/json": {"schema": document}} if document else {})}


def gives_file(mimetype: str = "application/octet-stream", *, ranges: bool = True) -> Any:
    """`responses` for a route that answers with a file."""
    whole = {200: {"description": "The file", "content": {mimetype: _BINARY}}}
    parts = {
        206: {"description": "The requested range", "content": {mimetype: _BINARY}},
        304: {"description": "The ETag still matches"},
    }
    return whole | parts if ranges else whole


def gives_json(description: str) -> Any:
    """`responses` for a route that answers with a free-form JSON object."""
    content = {"application/json": {"schema": {"type": "object"}}}
    return {200: {"description": description, "content": content}}


@blueprint.get("/openapi.json")
@allow("anyone")
def openapi() -> Response:
    assert isinstance(current_app, APIFlask)
    if "openapi" not in current_app.extensions:
        current_app.extensions["openapi"] = current_app.spec
    return jsonify(current_app.extensions["openapi"])


@blueprint.get("/docs")
@allow("anyone")
def page() -> Response:
    response = send_from_directory(_PAGE_FOLDER, "index.html")
    response.headers["Content-Security-Policy"] = _PAGE_CSP
    return response


@blueprint.get("/docs/<name>")
@allow("anyone")
def asset(name: str) -> Response:
    folder = _PAGE_FOLDER if name == "start.js" else Path(str(files("flask_swagger_ui") / "dist"))
    return send_from_directory(folder, name)


def _complete(app: APIFlask, spec: Any) -> dict[str, Any]:
    completed = _with_plain_schema_names(spec)
    problem = ProblemView.model_json_schema(ref_template=_SCHEMAS + "{model}")
    completed["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem}
    completed["tags"] = [{"name": name} for name in _TAGS]
    completed["security"] = [{"token": []}, {}]
    completed["components"]["responses"] = {
        name: {"description": text, "content": _PROBLEM} for name, text in _ERRORS.values()
    }
    access = _access_by_operation(app)
    for path, operations in completed["paths"].items():
        for method, operation in operations.items():
            _add_role_and_errors(operation, method, path, access[method, path])
            if body := operation.pop("x-body", None):
                operation["requestBody"] = {"content": body}
            if "202" in operation["responses"]:
                operation["parameters"].append(_IDEMPOTENCY_KEY)
    return completed


def _access_by_operation(app: APIFlask) -> dict[tuple[str, str], Access | None]:
    """By method and path, as OpenAPI writes them."""
    return {
        (method.lower(), re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)): access_of(view)
        for rule in app.url_map.iter_rules()
        for view in [app.view_functions[rule.endpoint]]
        for method in rule.methods or ()
    }


def _add_role_and_errors(
    operation: dict[str, Any], method: str, path: str, access: Access | None
) -> None:
    is_public = access == "anyone"
    role = "Needs no role." if is_public else f"Needs at least the role `{access}`."
    operation["description"] = f"{operation.get('description', '')}\n\n{role}".strip()
    operation["x-role"] = access
    has_body = "requestBody" in operation or "x-body" in operation
    has_query = any(each["in"] == "query" for each in operation["parameters"])
    applies = {
        "401": not is_public,
        "403": not is_public,
        "404": "{" in path,
        "409": method != "get",
        "413": has_body,
        "422": has_body or has_query,
    }
    operation["responses"] |= {
        status: {"$ref": f"#/components/responses/{name}"}
        for status, (name, _) in _ERRORS.items()
        if applies.get(status, True)
    }


def _with_plain_schema_names(spec: dict[str, Any]) -> dict[str, Any]:
    """APIFlask repeats a nested type for each parent, as `Parent.Child`. Keep one `Child`."""

    def plain(name: str) -> str:
        own = re.sub(r"\W", "", name.rpartition(".")[2])
        return _RELEASED_NAMES.get(own, own)

    schemas = spec["components"]["schemas"]
    spec["components"]["schemas"] = {plain(name): schema for name, schema in schemas.items()}
    reference = re.compile(f'(?<={_SCHEMAS})[^"]+')
    renamed: dict[str, Any] = json.loads(reference.sub(lambda m: plain(m[0]), json.dumps(spec)))
    return renamed
