"""Build golden files and archives in memory."""

import io
import json
import tarfile
import zipfile

import numpy as np
import onnx


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, as_bytes(content))
    return file.getvalue()


def tarred(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(data := as_bytes(content))
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def as_bytes(content):
    if isinstance(content, onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto):
        return content.SerializeToString()
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content
