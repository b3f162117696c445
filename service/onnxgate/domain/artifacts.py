"""The names of what workers derive from a version and keep beside its files."""

from onnxgate.domain.files import StoredFile

#: Each large weight's digest and count of non-finite values.
WEIGHTS = "weights.json.gz"
#: The graph without its large weights, for viewers.
OUTLINE = "outline.onnx.gz"
#: Nodes, values and initializers, for inspection and diffs.
STRUCTURE = "structure.json.gz"
#: Those that follow from the graph's bytes alone.
DESCRIPTIONS = (WEIGHTS, OUTLINE, STRUCTURE)
#: What a control gave on each probe, so that it need not run them again.
PROBE_OUTPUTS = "probe-outputs.zip"
#: What a published version gave on the goldens, so that it need not run them again as a baseline.
GOLDEN_OUTPUTS = "golden-outputs.zip"

_PROBE_INPUT = "probe-input-"
_KEPT_PROBE_INPUTS = 20


def probe_input(probe: str) -> str:
    """An input on which a candidate differed from this version, as a file of goldens."""
    return f"{_PROBE_INPUT}{probe}.zip"


def with_kept_files(artifacts: list[StoredFile], new: list[StoredFile]) -> list[StoredFile]:
    """The artifacts with new files in place of their namesakes, and without the oldest inputs."""
    replaced = {file.path for file in new}
    files = [*(file for file in artifacts if file.path not in replaced), *new]
    inputs = [file.path for file in files if file.path.rpartition("/")[2].startswith(_PROBE_INPUT)]
    return [file for file in files if file.path not in inputs[:-_KEPT_PROBE_INPUTS]]
