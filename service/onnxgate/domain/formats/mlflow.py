"""MLflow's model file, and how its names and stages map to ours."""

import hashlib
import json
import platform
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from onnxgate.domain.base import model_name
from onnxgate.domain.documents.yaml import dump_yaml
from onnxgate.domain.errors import Invalid
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.signature import Port
from onnxgate.domain.versions import VersionView

MLMODEL = "MLmodel"
#: The alias that stands for each stage.
STAGES = {"Production": "production", "Staging": "staging"}
RUN_TAG = "mlflow.run_id"

_PLAIN_DTYPE = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)")


def mlmodel(version: VersionView) -> bytes:
    document: dict[str, object] = {
        "flavors": {
            "onnx": {
                "data": GRAPH_FILE,
                "providers": ["CUDAExecutionProvider", "CPUExecutionProvider"],  # MLflow's default
            },
            "python_function": {
                "loader_module": "mlflow.onnx",
                "data": GRAPH_FILE,
                "python_version": platform.python_version(),
            },
        },
        "metadata": {"onnxgate_version": version.version, "onnxgate_digest": version.digest},
        "model_size_bytes": version.size,
    }
    if version.graphs:  # a flavor has one graph, so MLflow can download these but not load them
        document["flavors"] = {}
    # MLflow enforces a signature, and would drop an optional input that it does not list.
    if not version.optional_inputs and (inputs := _schema(version.inputs)):
        document["signature"] = {"inputs": inputs, "outputs": _schema(version.outputs)}
    return dump_yaml(document, sort_keys=True).encode()


def local_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct model name for each MLflow name. One that is valid already stays."""
    plain = {name: _plain(name) for name in names}
    uses = Counter(plain.values())
    return {
        name: ours
        if ours == name or (ours and uses[ours] == 1)
        else f"{ours or 'model'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, ours in plain.items()
    }


def _plain(name: str) -> str:
    try:
        return model_name(name)
    except Invalid:
        joined = re.sub(r"[^\w.-]+", "-", name).lstrip("._-")
        return joined.encode()[:110].decode(errors="ignore").rstrip("-")


def _schema(ports: Sequence[Port]) -> str | None:
    """MLflow's tensor schema, if it can describe every port."""
    if not ports or not all(port.shape and _PLAIN_DTYPE.fullmatch(port.dtype) for port in ports):
        return None

    def spec(port: Port) -> dict[str, object]:
        shape = [size if isinstance(size, int) else -1 for size in port.shape or ()]
        tensor = {"dtype": port.dtype, "shape": shape}
        return {"name": port.name, "type": "tensor", "tensor-spec": tensor}

    return json.dumps([spec(port) for port in ports])
