"""Add initializers, and take them out of a graph's inputs."""

from onnx import ModelProto, TensorProto, helper

from onnxgate.domain.errors import counted
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.walk import initializer_names

#: Before this IR version, every weight had to be listed as an input.
MIN_IR_FOR_UNLISTED_WEIGHTS = 4


def add_weight(model: ModelProto, tensor: TensorProto) -> None:
    graph = model.graph
    graph.initializer.append(tensor)
    listed = any(value.name == tensor.name for value in graph.input)
    if model.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS and not listed:
        graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        )


def unlist_weights(model: ModelProto) -> list[str]:
    """Remove the weights from the inputs. Return notes on what changed."""
    weights = initializer_names(model.graph)
    if not (count := remove_where(model.graph.input, lambda value: value.name in weights)):
        return []
    notes = [f"Removed {counted(count, 'weight')} from the list of inputs."]
    if model.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS:
        model.ir_version = MIN_IR_FOR_UNLISTED_WEIGHTS
        notes.append(f"Raised the IR version to {model.ir_version}, the first that allows this.")
    return notes
