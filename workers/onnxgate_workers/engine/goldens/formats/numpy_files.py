"""NumPy's files: an `.npz`, a bare `.npy`, and folders of `.npy`. Pickles are never loaded."""

import io
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from tokenize import TokenError

import numpy as np

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens
from onnxgate_workers.engine.values import Array

MAGIC = np.lib.format.MAGIC_PREFIX
_SUFFIX = ".npy"
#: The time and date in a zip entry's header that only numpy writes: 1980-01-01.
_NUMPY_TIMESTAMP = b"\x00\x00\x21\x00"
_NO_INPUT = re.compile(r"(outputs?|expected|labels?|targets?)(?![a-z])", re.IGNORECASE)


def is_npz(archive: Content, entries: Mapping[str, Content], context: ReadContext) -> bool:
    """An `.npz` is a zip of `.npy` files too, but one whose paths are tensor names."""
    if not entries or not all(name.endswith(_SUFFIX) for name in entries):
        return False
    by_numpy = archive[:2] == b"PK" and archive[10:14] == _NUMPY_TIMESTAMP
    return by_numpy or any(context.has_tensor(_stem(name)) for name in entries)


def named_case(name: str, files: Mapping[str, Content]) -> RawCase:
    arrays = {
        _stem(file): read_array(content.read(), f"`{_stem(file)}` of case `{name}`")
        for file, content in files.items()
    }
    return RawCase(name, unassigned=arrays)


def bare_case(name: str, content: Content, context: ReadContext) -> RawCase:
    inputs = context.signature.inputs
    if len(inputs) != 1:
        raise bad_goldens(
            f"A bare .npy is one input, and the model takes {quoted(p.name for p in inputs)}. "
            "Save them together, by name: np.savez(path, **feed)."
        )
    return RawCase(name, inputs={0: read_array(content.read(), f"The array of case `{name}`")})


def folders(files: Mapping[str, Content]) -> dict[str, dict[str, Content]]:
    found: dict[str, dict[str, Content]] = defaultdict(dict)
    for path, content in files.items():
        if path.lower().endswith(_SUFFIX):
            found[posixpath.dirname(path)][posixpath.basename(path)] = content
    return found


def read_folder(
    folder: str, files: Mapping[str, Content], context: ReadContext
) -> Iterator[RawCase]:
    """Files that are named after tensors make one case; otherwise each file is a case."""
    named = any(context.has_tensor(_stem(file)) or _NO_INPUT.match(file) for file in files)
    if named or len(context.signature.inputs) != 1:
        yield named_case(folder or "case_0", files)
        return
    for file in sorted(files, key=lambda name: (len(name), name)):
        yield bare_case(posixpath.join(folder, _stem(file)), files[file], context)


def read_array(data: bytes, where: str) -> Array:
    file = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.hasobject:
            raise bad_goldens(
                f"{where} is an object array, which is stored as a pickle, and pickles are "
                "never loaded. Save text as np.array(values, dtype=str), or from pandas as "
                "df[[column]].to_numpy(dtype=str)."
            )
        # numpy would allocate whatever the header claims before it finds that values are missing.
        needed, present = math.prod(shape) * dtype.itemsize, len(data) - file.tell()
        if present < needed:
            raise bad_goldens(
                f"{where} is cut off: it has {present} of its {needed} bytes. Save or copy it "
                "again."
            )
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, OverflowError, TokenError) as error:
        raise bad_goldens(f"{where} is cut off or is not an .npy array: {error}.") from None


def _stem(file: str) -> str:
    return file[: -len(_SUFFIX)]
