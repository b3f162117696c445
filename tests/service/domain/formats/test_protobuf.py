import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxgate.domain.formats.protobuf import external_locations, tensor_ranges


def test_the_values_of_tensors_are_found_wherever_a_model_keeps_them():
    values = [np.arange(n, n + 300, dtype=np.float32) for n in range(3)]
    constant = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(values[0]))
    branch = helper.make_graph([constant], "branch", [], [])
    node = helper.make_node("Custom", [], ["y"], ints=[1, 2], body=branch)
    external = TensorProto(data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "w.bin", "offset": "64", "length": "1200"}.items():
        external.external_data.add(key=key, value=value)
    unsized = TensorProto(external_data=[onnx.StringStringEntryProto(key="location", value="v")])
    typed = helper.make_tensor("typed", TensorProto.FLOAT, [300], values[2])
    weights = [numpy_helper.from_array(values[1]), typed, external, unsized]
    model = helper.make_model(helper.make_graph([node], "g", [], [], weights)).SerializeToString()

    inline = {(None, model.index(each.tobytes()), 1200) for each in values}
    assert set(tensor_ranges(model)) == {*inline, ("w.bin", 64, 1200)}
    assert external_locations(model) == {"w.bin", "v"}
