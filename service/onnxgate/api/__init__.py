"""The HTTP API. A route reads the request, calls one use case and shapes the answer.

Routes are grouped by the subjects of `onnxgate.registry`. `common` holds what they share, and
`mlflow` the routes for MLflow's clients.
"""

from apiflask import APIFlask

from onnxgate.api import (
    auth,
    catalog,
    events,
    evidence,
    jobs,
    maintenance,
    mlflow,
    publishing,
    webhooks,
)
from onnxgate.api.common import auth as request_auth
from onnxgate.api.common import errors, openapi, request_log, safeguards
from onnxgate.api.common.bodies import DocumentRequest
from onnxgate.api.common.paths import PREFIX


def install_api(app: APIFlask) -> None:
    app.request_class = DocumentRequest
    request_log.install(app)  # first, so that a refused request has an id too
    safeguards.install(app)
    request_auth.install(app)
    errors.install(app)
    openapi.install(app)
    maintenance.install_monitoring(app)
    app.register_blueprint(mlflow.blueprint)
    for subject in (catalog, jobs, publishing, evidence, webhooks, auth, maintenance, events):
        app.register_blueprint(subject.blueprint, url_prefix=PREFIX)
