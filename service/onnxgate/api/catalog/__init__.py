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
    versions,
)

blueprint = APIBlueprint("catalog", __name__)
for module in (models, policies, versions, search, reports, goldens, inspection, exports):
    blueprint.register_blueprint(module.blueprint)
