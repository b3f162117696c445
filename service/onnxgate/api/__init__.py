"""The HTTP API. A route reads the request, calls one use case and shapes the answer."""

from apiflask import APIFlask

from onnxgate.api import (
    aliases,
    bundles,
    description,
    errors,
    exports,
    goldens,
    guards,
    hooks,
    inspection,
    jobs,
    maintenance,
    mlflow,
    models,
    operations,
    tokens,
    uploads,
    versions,
)
from onnxgate.api.bodies import DocumentRequest

PREFIX = "/api/v1"


def install_api(app: APIFlask) -> None:
    app.request_class = DocumentRequest
    operations.install(app)
    guards.install(app)
    errors.install(app)
    description.install(app)
    app.register_blueprint(mlflow.blueprint)
    for module in (
        *(models, versions, uploads, goldens, aliases, jobs, inspection),
        *(bundles, exports, tokens, hooks, maintenance),
    ):
        app.register_blueprint(module.blueprint, url_prefix=PREFIX)
