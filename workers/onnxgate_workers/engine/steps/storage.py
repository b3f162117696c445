"""The steps `pack_raw_data`, `externalize` and `internalize`."""

from onnxgate.domain.errors import byte_size, counted
from onnxgate.domain.steps import Externalize, Internalize, PackRawData
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.walk import all_tensors
from onnxgate_workers.engine.graph.weight_storage import (
    embed,
    is_typed_list,
    move_to_data_file,
    pack_as_raw,
    spill_to_scratch,
)
from onnxgate_workers.engine.steps.edit import Edit


def pack_raw_data(edit: Edit, step: PackRawData) -> None:
    model = edit.model
    listed = [(name, t) for name, t in all_tensors(model.proto) if is_typed_list(model, t)]
    for name, tensor in listed:
        pack_as_raw(model, name, tensor)
    spill_to_scratch(model, edit.workspace.scratch, [tensor for _, tensor in listed])
    if listed:
        edit.notes.append(f"Packed {counted(len(listed), 'tensor')}.")


def externalize(edit: Edit, step: Externalize) -> None:
    if moved := move_to_data_file(
        edit.model, edit.workspace.scratch, step.location, step.min_bytes
    ):
        size = byte_size(sum(map(byte_count, moved)))
        edit.notes.append(f"Moved {counted(len(moved), 'tensor')}, {size}, to `{step.location}`.")


def internalize(edit: Edit, step: Internalize) -> None:
    model = edit.model
    for _, tensor in all_tensors(model.proto):
        if model.is_external(tensor) and (payload := model.payload(tensor)):
            if len(payload.content) < MIN_LIFTED_BYTES:
                model.inline(tensor)
            else:
                embed(model, tensor, payload.content)
    model.data_files = {}
