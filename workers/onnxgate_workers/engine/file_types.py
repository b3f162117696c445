"""Say what a file is, when it is not what was asked for."""

from collections.abc import Collection

_PYTORCH = "a PyTorch checkpoint. Export it with torch.onnx.export first"
_PICKLE = "a Python pickle, which is never loaded because it can run code"

_BY_PREFIX = {
    b"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    b"\x80\x02\x8a\nl\xfc\x9cF": _PYTORCH,
    b"\x80\x02": _PICKLE,
    b"\x80\x03": _PICKLE,
    b"\x80\x04": _PICKLE,
    b"\x80\x05": _PICKLE,
    b"\x89HDF": "an HDF5 file, such as a Keras model. Convert it to ONNX first",
    b"GGUF": "a GGUF model. Convert it to ONNX first",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
}
_BY_FLATBUFFER_ID = {
    b"TFL3": "a TensorFlow Lite model. Convert it to ONNX first",
    b"ORTM": "a model in ORT format. Send the ONNX file that it was made from",
}


def describe_file(head: bytes) -> str | None:
    """The type of the file that starts with `head`, worded to end a sentence."""
    for prefix, kind in _BY_PREFIX.items():
        if head.startswith(prefix):
            return kind
    if kind_by_id := _BY_FLATBUFFER_ID.get(head[4:8]):
        return kind_by_id
    if head[8:10] == b'{"' and head[4:8] == bytes(4):
        return "a safetensors file, which holds weights and no graph. Export the model to ONNX"
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<") and (b"<html" in text or b"<!doctype html" in text):
        return "an HTML page. The download probably returned a sign-in or error page"
    if text.startswith(b"<?xml"):
        return "an XML document"
    if text.startswith((b"{", b"[")):
        return "a JSON document"
    return None


def describe_archive(names: Collection[str]) -> str | None:
    if any(name.endswith("data.pkl") for name in names):
        return _PYTORCH
    if any(name.endswith(("saved_model.pb", ".weights.h5")) for name in names):
        return "a TensorFlow or Keras model. Convert it to ONNX first"
    if names and all(name.endswith(".npy") for name in names):
        return "a NumPy .npz file. If it holds golden cases, send it as goldens"
    return None
