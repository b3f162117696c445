import random

from onnxgate.domain.files import Extent
from onnxgate.store.storage.base import blob_key, read_extents
from onnxgate.store.storage.folder import FolderStorage


def test_extents_are_read_exactly_in_any_order(tmp_path):
    rng = random.Random(0)
    blobs = {name: rng.randbytes(3 * 2**20) for name in ("aa", "bb")}
    for name, content in blobs.items():
        (tmp_path / blob_key(name)).parent.mkdir(parents=True)
        (tmp_path / blob_key(name)).write_bytes(content)
    for _ in range(20):
        extents, blob, end = [], "aa", 0
        for _ in range(20):
            blob = rng.choice([blob] * 9 + list(blobs))
            start = max(0, end + rng.choice([0, 0, 1, 1000, 200_000, -500])) % 2**21
            extents.append(Extent(blob, start, length := rng.choice([1, 512, 70_000, 2**20])))
            end = start + length
        expected = b"".join(blobs[blob][start : start + length] for blob, start, length in extents)
        assert b"".join(read_extents(FolderStorage(tmp_path), extents)) == expected
