"""Convert nodes between opsets where onnx's converter fails or changes their meaning.

Most operators only gained an attribute or an optional input, or had an attribute become an input.
One rule, read from the two schemas, covers those. The tables hold the exceptions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, helper
from onnx.defs import OpSchema

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.graph.node_editor import NodeEditor
from onnxgate_workers.engine.graph.opsets import schema_at
from onnxgate_workers.engine.graph.walk import node_label

_END = np.iinfo(np.int64).max
#: The opsets at which an operator changed its meaning in a way that its schema does not show.
_REDEFINED = {"DFT": 20, "GroupNormalization": 21, "Resize": 11, "Scan": 9}
#: The opset that first allows each value of an attribute.
_NEW_VALUES = {
    ("Pad", "mode", b"wrap"): 19,
    ("Resize", "coordinate_transformation_mode", b"half_pixel_symmetric"): 19,
    **{
        (op, "reduction", v): 18
        for op in ("ScatterElements", "ScatterND")
        for v in (b"max", b"min")
    },
}
#: Inputs that were attributes of another name.
_FORMER_NAMES = {"K": "k", "constant_value": "value"}
#: Inputs and attributes that have no effect if all their entries are this.
_NEUTRAL = {"dilations": 1, "steps": 1, "training_mode": 0}


class NoAdapter(StepRefused):
    def __init__(self, node: NodeProto, target: int, cause: str) -> None:
        super().__init__(
            f"The {node_label(node)} cannot be written in opset {target}: {cause}. Choose another "
            "opset, or use `replace_node` first."
        )


def adapt(editor: NodeEditor, source: int, target: int) -> None:
    """Rewrite one standard node of opset `source` for opset `target`."""
    node = editor.node
    old, new = schema_at(node, source), schema_at(node, target)
    if old is None or new is None or old.since_version == new.since_version:
        return

    def crosses(opset: int) -> bool:
        return min(source, target) < opset <= max(source, target)

    if new.deprecated or crosses(_REDEFINED.get(node.op_type, 0)):
        raise NoAdapter(node, target, "the operator has another meaning there")
    for opset, downgrade in _DOWNGRADES.get(node.op_type, {}).items():
        if crosses(opset) and (source < target or not downgrade(editor)):
            raise NoAdapter(node, target, f"it needs the operator's definition of opset {opset}")
    if node.op_type != old.name:  # it was replaced with other operators
        return
    _adapt_attributes(editor, old, new, target)
    _adapt_inputs(editor, old, new, target)


def keep_old_resize_meaning(editor: NodeEditor, *, may_shrink: bool) -> None:
    """Correct what onnx's converter makes of a Resize or Upsample from before opset 11.

    Its coordinates were asymmetric, and `nearest` rounded down to enlarge and up to shrink.
    """
    editor.set(coordinate_transformation_mode="asymmetric")
    if editor.get("mode", b"nearest") != b"nearest":
        return
    scales = editor.constant(2)
    if not may_shrink or (scales is not None and (scales >= 1).all()):
        editor.set(nearest_mode="floor")
        return
    data, roi, factors = editor.node.input[:3]
    one = editor.add_constant(np.ones(1, np.float32))
    shrinking, enlarging = (editor.add(op, factors, one) for op in ("Min", "Max"))
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "ceil"}
    editor.node.input[:] = [editor.add("Resize", data, roi, shrinking, **options), roi, enlarging]
    editor.set(nearest_mode="floor")


def _adapt_attributes(editor: NodeEditor, old: OpSchema, new: OpSchema, target: int) -> None:
    for name, formal in old.attributes.items():
        default = _default(formal)
        value = editor.get(name, default)
        if isinstance(value, bytes) and target < _NEW_VALUES.get((old.name, name, value), 0):
            raise NoAdapter(editor.node, target, f"`{name}` cannot be `{value.decode()}` there")
        if name in new.attributes:
            if value is not None and default != _default(new.attributes[name]):
                editor.set(**{name: value})
        elif value == default or _is_neutral(name, value):
            editor.set(**{name: None})
        else:
            raise NoAdapter(editor.node, target, f"it has no attribute `{name}` there")


def _adapt_inputs(editor: NodeEditor, old: OpSchema, new: OpSchema, target: int) -> None:
    node = editor.node
    for position in range(new.max_input, len(node.input)):
        name, array = old.inputs[position].name, editor.constant(position)
        if not node.input[position] or _is_neutral(name, array):
            continue
        if (formal := new.attributes.get(_FORMER_NAMES.get(name, name))) is None:
            raise NoAdapter(node, target, f"it has no input `{name}` there")
        if array is None:
            raise NoAdapter(node, target, f"`{node.input[position]}` would have to be a constant")
        if array.size and formal.type == OpSchema.AttrType.FLOAT:
            editor.set(**{formal.name: float(array.item())})
        elif array.size:
            is_list = formal.type == OpSchema.AttrType.INTS
            editor.set(**{formal.name: array.ravel().tolist() if is_list else array.item()})
    del node.input[new.max_input :]
    if len(node.input) < new.min_input or len(node.output) > new.max_output:
        raise NoAdapter(node, target, "it has other inputs or outputs there")


def _default(formal: OpSchema.Attribute) -> Any:
    return helper.get_attribute_value(formal.default_value) if formal.default_value.type else None


def _is_neutral(name: str, value: Any) -> bool:
    return name in _NEUTRAL and value is not None and bool(np.all(np.equal(value, _NEUTRAL[name])))


def _split_by_sizes(editor: NodeEditor) -> bool:
    """With `num_outputs`, the last part may be smaller. Earlier opsets need the sizes for that."""
    count, axis = editor.get("num_outputs"), editor.get("axis", 0)
    editor.set(num_outputs=None)
    size = shape[axis] if (shape := editor.shape(0)) else None
    if count is None or (isinstance(size, int) and size % count == 0):
        return True
    data = editor.node.input[0]
    if isinstance(size, int):
        part = -(-size // count)
        sizes = editor.add_constant([*[part] * (count - 1), size - part * (count - 1)])
    else:
        total = editor.add("Gather", editor.add("Shape", data), editor.add_constant([axis]))
        rounded_up = editor.add("Add", total, editor.add_constant([count - 1]))
        each = editor.add("Div", rounded_up, editor.add_constant([count]))
        last = editor.add("Sub", total, editor.add("Mul", each, editor.add_constant([count - 1])))
        sizes = editor.add("Concat", *[each] * (count - 1), last, axis=0)
    editor.node.input[:] = [data, sizes]
    return True


def _pad_all_axes(editor: NodeEditor) -> bool:
    if not any(editor.node.input[3:]):
        return True
    pads, axes, shape = editor.constant(1), editor.constant(3), editor.shape(0)
    if axes is None or shape is None:
        return False
    inputs, full = editor.node.input, np.zeros(2 * len(shape), np.int64)
    places = np.arange(full.size).reshape(2, -1)[:, axes].ravel()
    if pads is None:
        operands = map(editor.add_constant, (full, places))
        inputs[1] = editor.add("ScatterElements", *operands, inputs[1])
    else:
        full[places] = pads
        inputs[1] = editor.add_constant(full)
    inputs[3] = ""
    return True


def _resize_all_axes(editor: NodeEditor) -> bool:
    if (axes := editor.get("axes")) is None:
        return True
    inputs, shape = editor.node.input, editor.shape(0)
    if shape is None or editor.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        return False
    if any(inputs[3:]):
        position, unchanged = 3, editor.add("Shape", inputs[0])
    else:
        position, unchanged = 2, editor.add_constant(np.ones(len(shape), np.float32))
    places = editor.add_constant([axis % len(shape) for axis in axes])
    inputs[position] = editor.add("ScatterElements", unchanged, places, inputs[position])
    editor.set(axes=None)
    return True


def _resize_with_all_inputs(editor: NodeEditor) -> bool:
    for position in (1, 2):
        if not editor.node.input[position]:
            editor.node.input[position] = editor.add_constant(np.zeros(0, np.float32))
    return True


def _slice_the_shape(editor: NodeEditor) -> bool:
    start, end = editor.get("start", 0), editor.get("end", _END)
    editor.set(start=None, end=None)
    if (start, end) != (0, _END):
        bounds = editor.add_constant([start]), editor.add_constant([end])
        editor.node.input[:] = [editor.add("Shape", editor.node.input[0]), *bounds]
        editor.node.op_type = "Slice"
    return True


def _reshape_without_allowzero(editor: NodeEditor) -> bool:
    if (target := editor.constant(1)) is not None and target.all():
        editor.set(allowzero=None)
    return True


def _reduce_without_noop(editor: NodeEditor) -> bool:
    if (axes := editor.constant(1)) is not None and axes.size:
        editor.set(noop_with_empty_axes=None)
    return True


def _softmax_on_last_axis(editor: NodeEditor) -> bool:
    """Before opset 13, it covered all axes from `axis` on."""
    axis, shape = editor.get("axis", -1), editor.shape(0)
    if axis == -1 or shape is None or axis == len(shape) - 1:
        return axis == -1 or shape is not None
    swap = list(range(len(shape)))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    moved = editor.add("Transpose", editor.node.input[0], perm=swap)
    editor.node.input[0] = editor.add(editor.node.op_type, moved, axis=len(shape) - 1)
    editor.node.op_type = "Transpose"
    editor.set(axis=None, perm=swap)
    return True


def _roi_align_without_offset(editor: NodeEditor) -> bool:
    mode = editor.get("coordinate_transformation_mode")
    editor.set(coordinate_transformation_mode=None)
    return bool(mode == b"output_half_pixel")


def _old_grid_sample_modes(editor: NodeEditor) -> bool:
    mode = editor.get("mode", b"linear")
    editor.set(mode=mode if mode == b"nearest" else b"bi" + mode)
    return True


_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
#: For an operator, what prepares a node to go below each opset. False means that it cannot.
_DOWNGRADES: dict[str, dict[int, Callable[[NodeEditor], bool]]] = {
    "GridSample": {20: _old_grid_sample_modes},
    "Pad": {18: _pad_all_axes},
    "ReduceSum": {13: _reduce_without_noop},
    "Reshape": {14: _reshape_without_allowzero},
    "Resize": {18: _resize_all_axes, 13: _resize_with_all_inputs},
    "RoiAlign": {16: _roi_align_without_offset},
    "Shape": {15: _slice_the_shape},
    "Split": {18: _split_by_sizes},
    **{f"Reduce{name}": {18: _reduce_without_noop} for name in _REDUCTIONS},
    **{name: {13: _softmax_on_last_axis} for name in ("Hardmax", "LogSoftmax", "Softmax")},
}
