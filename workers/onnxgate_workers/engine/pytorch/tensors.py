"""Element types, and values on their way between ONNX, numpy and torch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto, helper, numpy_helper

#: The types that torch computes with.
COMPUTED: dict[int, torch.dtype] = {
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT16: torch.int16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.BFLOAT16: torch.bfloat16,
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
}
#: With those that it can only store, move and cast.
STORED: dict[int, torch.dtype] = COMPUTED | {
    TensorProto.UINT16: torch.uint16,
    TensorProto.UINT32: torch.uint32,
    TensorProto.UINT64: torch.uint64,
    TensorProto.FLOAT8E4M3FN: torch.float8_e4m3fn,
    TensorProto.FLOAT8E5M2: torch.float8_e5m2,
}

_NUMPY_TYPES = {dtype: helper.tensor_dtype_to_np_dtype(code) for code, dtype in STORED.items()}
_TORCH_TYPES = {numpy_type: dtype for dtype, numpy_type in _NUMPY_TYPES.items()}


def element_type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else str(code)


def element_type(declared: TypeProto) -> int | None:
    """The type of the numbers in a tensor, sequence or optional, where it is known."""
    match declared.WhichOneof("value"):
        case "sequence_type":
            return element_type(declared.sequence_type.elem_type)
        case "optional_type":
            return element_type(declared.optional_type.elem_type)
    return declared.tensor_type.elem_type or None


def read_tensor(stored: TensorProto, folder: Path) -> torch.Tensor:
    if stored.data_location == TensorProto.EXTERNAL:
        # onnx loads the bytes into the message, so give it one that is dropped afterwards.
        stored = TensorProto.FromString(stored.SerializeToString())
    return to_tensor(numpy_helper.to_array(stored, str(folder)))


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Copy an array. It goes as raw bits, because torch does not know the ml_dtypes types."""
    bits = np.array(array, order="C").view(f"i{array.itemsize}")
    return torch.from_numpy(bits).view(_TORCH_TYPES[array.dtype])


def to_torch(value: Any) -> Any:
    """A tensor for an array, a list for a sequence, None for an empty optional."""
    if isinstance(value, list):
        return [to_torch(item) for item in value]
    return None if value is None else to_tensor(np.asarray(value))


def to_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [to_numpy(item) for item in value]
    if value is None:
        return None
    bits = value.detach().view(getattr(torch, f"int{8 * value.element_size()}"))
    return bits.numpy().copy().view(_NUMPY_TYPES[value.dtype])
