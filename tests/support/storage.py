"""Find, damage and read back what a registry has stored."""

import hashlib

import numpy as np

from tests.support.cases import parse

WIDE_FEED = np.linspace(-1, 1, 64, dtype=np.float32)[None]


def wide_model(samples, seed=0):
    """A model whose weight is large enough to be shared between versions."""
    weight = np.random.default_rng(seed).standard_normal((64, 64)).astype(np.float32)
    text = "(float[N,64] x) => (float[N,64] y) { y = MatMul(x, weight) }"
    return samples.save(parse(text, weights={"weight": weight}))


def blob_of(data_dir, file):
    """Where a file lies that was stored whole."""
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    return data_dir / "blobs" / digest[:2] / digest


def stored_files(data_dir):
    folders = (data_dir / "blobs", data_dir / "incoming")
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def flipped(content, at):
    changed = bytearray(content)
    changed[at] ^= 0x01
    return bytes(changed)


def codes(problem):
    return [reason.code for reason in problem.reasons]


def pulled(client, model, ref, folder):
    return client.pull(model, ref, folder / f"{model}-{ref}").read_bytes()
