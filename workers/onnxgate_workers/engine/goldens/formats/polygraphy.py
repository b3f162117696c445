"""What `polygraphy run --save-inputs` writes: feeds whose arrays are `.npy` files in base64."""

import base64
from typing import Any

from onnxgate_workers.engine.goldens.formats.numpy_files import read_array
from onnxgate_workers.engine.goldens.raw import RawCase, bad_goldens
from onnxgate_workers.engine.values import Array

_CLASS = "polygraphy_class"


def recognizes(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and any(
        isinstance(part, dict) and _CLASS in part for part in (first, *first.values())
    )


def read(document: Any, what: str) -> list[RawCase]:
    feeds = document if isinstance(document, list) else [document]
    if not all(isinstance(feed, dict) and _CLASS not in feed for feed in feeds):
        raise bad_goldens(
            f"Polygraphy wrote {what}, but not as inputs. Send the file of `--save-inputs`; "
            "expected outputs are recorded from the model."
        )
    return [
        RawCase("", unassigned={key: _array(v, f"`{key}` in {what}") for key, v in feed.items()})
        for feed in feeds
    ]


def _array(saved: Any, where: str) -> Array:
    if isinstance(saved, dict) and "tensor" in saved:
        raise bad_goldens(
            f"{where} is a PyTorch tensor, which is stored as a pickle, and pickles are never "
            "loaded. Save the inputs as NumPy arrays."
        )
    try:
        data = base64.b64decode(saved["array"], validate=True)
    except (ValueError, TypeError, KeyError):
        raise bad_goldens(f"{where} is cut off or is not an array in base64.") from None
    return read_array(data, where)
