"""Routes that start, read and cancel jobs, and that upload their files."""

from apiflask import APIBlueprint

from onnxgate.api.jobs import lifecycle, queries, submissions, uploads, workers

blueprint = APIBlueprint("jobs", __name__)
for module in (submissions, uploads, queries, lifecycle, workers):
    blueprint.register_blueprint(module.blueprint)
