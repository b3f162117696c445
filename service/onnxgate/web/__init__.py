"""The pages, rendered on the server over the same use cases as the API.

Pages and their templates are grouped by the subjects of `onnxgate.registry`. `common` holds what
they share.
"""

from apiflask import APIFlask

from onnxgate.web import approvals, auth, events, jobs, publishing
from onnxgate.web.catalog import explanations, goldens, inspection, models, versions
from onnxgate.web.common import netron, pages, static_files


def install_pages(app: APIFlask) -> None:
    app.before_request(pages.unknown_page)
    for module in (
        *(static_files, netron),
        *(models, versions, goldens, inspection, explanations),
        *(jobs, publishing, approvals, auth, events),
    ):
        app.register_blueprint(module.blueprint)
