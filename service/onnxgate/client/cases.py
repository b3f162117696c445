"""Cases that a program holds in memory, as bytes to upload. This needs neither numpy nor pandas."""

import csv
import io
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from onnxgate.client.sources import UploadSource, goldens_source
from onnxgate.domain.errors import Invalid


@runtime_checkable
class DataFrame(Protocol):
    def to_parquet(self, *args: Any, **options: Any) -> Any: ...

    def reset_index(self, *args: Any, **options: Any) -> Any: ...


Cases: TypeAlias = (
    str | os.PathLike[str] | DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
)

#: The groups of a JSON case, and how an `.npz` names their members.
_PREFIXES = {"inputs": "", "outputs": "", "labels": "labels/", "slices": "slices/"}
_NUMBER_FORMATS = (({bool}, "|b1", "?"), ({bool, int}, "<i8", "q"), ({int, float}, "<f8", "d"))


def cases_source(cases: Cases) -> UploadSource:
    if isinstance(cases, str | os.PathLike):
        return goldens_source(Path(cases))
    if isinstance(cases, DataFrame):
        return UploadSource("table", [_table(cases)])
    if isinstance(cases, Mapping):
        return UploadSource("case.npz", [_npz(cases)])
    listed: list[Any] = list(cases) if isinstance(cases, Sequence) else []
    if listed and all(isinstance(case, Mapping) for case in listed):
        files = {f"case_{number}.npz": _npz(case) for number, case in enumerate(listed)}
        return UploadSource("cases.zip", [_zipped(files)])
    raise _refusal(
        f"Cases are a path, a DataFrame, a dict of arrays by name, or a list of such dicts. This "
        f"{type(cases).__name__} is none of those."
    )


def _table(frame: DataFrame) -> bytes:
    """The index is left out, since it would be taken for a feature."""
    rows = frame.reset_index(drop=True)
    try:
        return bytes(rows.to_parquet())
    except ImportError:  # pandas writes Parquet only with pyarrow, which the light client lacks
        return str(rows.to_csv(quoting=csv.QUOTE_NONNUMERIC)).encode()
    except (ValueError, TypeError, NotImplementedError) as error:
        raise _refusal(
            f"The DataFrame cannot be written as Parquet: {error}. Give each column its own name "
            "and one type."
        ) from None


def _npz(case: Mapping[str, Any]) -> bytes:
    if not case:
        raise _refusal("A case is empty. Give it one array for each input, by name.")
    return _zipped({f"{name}.npy": _npy(name, value) for name, value in _arrays(case)})


def _arrays(case: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in case.items():
        if key in _PREFIXES and isinstance(value, Mapping):
            yield from ((f"{_PREFIXES[key]}{name}", each) for name, each in value.items())
        else:
            yield key, value


def _npy(name: str, value: Any) -> bytes:
    if hasattr(value, "detach"):  # a PyTorch tensor
        value = value.detach().cpu().numpy()
    array = value.__array__() if hasattr(value, "__array__") else None
    if array is not None and array.dtype.kind not in "OT":
        dtype, shape, data = array.dtype.str, array.shape, array.tobytes()
    else:
        dtype, shape, data = _packed(name, value if array is None else array.tolist())
    header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(data)


def _packed(name: str, value: Any) -> tuple[str, tuple[int, ...], bytes]:
    """The dtype, shape and bytes of nested lists."""
    items = [value]
    shape: list[int] = []
    while True:
        items = [item.tolist() if hasattr(item, "tolist") else item for item in items]
        sizes = {len(item) if isinstance(item, list | tuple) else -1 for item in items}
        if len(sizes) != 1 or -1 in sizes:
            break
        items = list(chain.from_iterable(items))
        shape += sizes
    kinds = set(map(type, items))
    if kinds == {str}:
        width = max(1, *map(len, items))
        text = "".join(item.ljust(width, "\0") for item in items)
        return f"<U{width}", tuple(shape), text.encode("utf-32-le", "surrogatepass")
    for allowed, dtype, code in _NUMBER_FORMATS:
        if kinds <= allowed and not any(type(n) is int and n.bit_length() > 63 for n in items):
            return dtype, tuple(shape), struct.pack(f"<{len(items)}{code}", *items)
    raise _refusal(
        f"`{name}` holds {' and '.join(sorted(kind.__name__ for kind in kinds))}. It must be an "
        "array of only numbers or only text, with rows of one length."
    )


def _zipped(files: Mapping[str, bytes]) -> bytes:
    """With numpy's own date on each entry, so that equal cases give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def _refusal(detail: str) -> Invalid:
    return Invalid("bad_goldens", detail)
