"""What an orchestrator asks of a process."""

from apiflask import APIBlueprint, APIFlask

from onnxgate.api.context import allow, current_registry
from onnxgate.domain.base import Record
from onnxgate.store.schema import require_current

blueprint = APIBlueprint("operations", __name__)


class Health(Record):
    status: str


def install(app: APIFlask) -> None:
    app.register_blueprint(blueprint)


@blueprint.get("/healthz")
@blueprint.output(Health)
@allow("anyone")
def alive() -> Health:
    """Tell that the process answers."""
    return Health(status="ok")


@blueprint.get("/readyz")
@blueprint.output(Health)
@allow("anyone")
def ready() -> Health:
    """Tell whether the process can serve requests."""
    require_current(current_registry().database)
    return Health(status="ok")
