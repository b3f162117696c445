import numpy as np

from onnxgate.domain.policy import Runtime
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.lazy_model import LazyModel
from tests.support.cases import parse
from tests.support.engine import EngineDriver


def test_results_hold_none_of_the_memory_of_their_session(tmp_path):
    """One array of onnxruntime's keeps the whole arena, while the next model needs the room."""
    driver = EngineDriver(tmp_path, parse("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    model = LazyModel(driver.first, Runtime(), driver.workspace)
    [result] = model.run([GoldenCase("one", {"x": np.float32([1, 2])})]).results()
    assert (result.outputs["y"].tolist(), result.outputs["y"].flags.owndata) == ([-1, -2], True)
