"""MLflow's registry routes, for unmodified clients."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("mlflow", __name__, enable_openapi=False)
