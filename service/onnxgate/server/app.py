"""The Flask application: the API and the pages."""

from apiflask import APIFlask

from onnxgate import __version__
from onnxgate.api import install_api
from onnxgate.api.common.context import EXTENSION
from onnxgate.domain.base import build_validators
from onnxgate.registry import Registry
from onnxgate.web import install_pages


def create_app(registry: Registry) -> APIFlask:
    app = APIFlask(
        __name__,
        title="onnxgate",
        version=__version__,
        spec_path=None,
        docs_path=None,
        static_folder=None,  # type: ignore[arg-type]
    )
    app.description = "A model registry for ONNX with a gate that cannot be skipped."
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.extensions[EXTENSION] = registry
    install_api(app)
    install_pages(app)
    build_validators()
    return app
