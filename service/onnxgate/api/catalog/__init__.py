"""Routes that read and describe models and their versions."""

from apiflask import APIBlueprint

from onnxgate.api.catalog import (
    exports,
    goldens,
    inspection,
    models,
    policies,
    reports,
    search,
    transfers,
    versions,
)

blueprint = APIBlueprint("catalog", __name__)
_MODULES = (models, policies, versions, transfers, search, reports, goldens, inspection, exports)
for module in _MODULES:
    blueprint.register_blueprint(module.blueprint)
