"""Models of the sizes and shapes that serving has to carry."""

import hashlib
import json
import re

import numpy as np
import onnx
import onnxruntime
from sqlalchemy import update

from onnxgate.store.tables.catalog import Version
from tests.support.cases import parse
from tests.support.models import FEED, WEIGHT

EXPECTED = FEED @ WEIGHT
HEAVY_BYTES = 3 * 2**20


def heavy(folder, seed=0, *, external=None, note=""):
    """`y = x @ WEIGHT` with 3 MiB of ballast. `external` names a data file for the weights."""
    ballast = np.random.default_rng(seed).random(HEAVY_BYTES // 4, np.float32)
    model = parse(
        """(float[N,3] x) => (float[N,3] y) {
            product = MatMul(x, weight)
            total = ReduceMax <keepdims = 0> (ballast)
            zero = Sub(total, total)
            y = Add(product, zero)
        }""",
        weights={"weight": WEIGHT, "ballast": ballast},
    )
    model.doc_string = note
    path = folder / f"heavy-{seed}-{note}" / "model.onnx"
    (path.parent / (external or "_")).parent.mkdir(parents=True)
    onnx.save(model, path, save_as_external_data=bool(external), location=external)
    return path


def publish(client, name, file, samples, alias="production"):
    job = client.push(name, file, goldens=samples.goldens, publish=alias)
    assert job.publication and job.publication.state == "published", job
    return job.version


def contents(folder):
    """Each file's digest, by its path in the folder."""
    return {
        file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in folder.rglob("*")
        if file.is_file()
    }


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def damage_largest_blob(data_dir):
    blobs = [file for file in (data_dir / "blobs").rglob("*") if file.is_file()]
    flip_a_byte(max(blobs, key=lambda file: file.stat().st_size))


def triton_ports(config, side):
    """The `dims` of each input or output in a `config.pbtxt`."""
    found = re.findall(rf'^{side} {{ name: "(.*?)" .*?dims: (\[.*?\])', config, re.MULTILINE)
    return {name: json.loads(dims) for name, dims in found}


def outputs_that_triton_demands(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return {
        output.name: [size if isinstance(size, int) else -1 for size in output.shape] or [1]
        for output in session.get_outputs()
    }


def forget_runtime_signatures(registry):
    """Leave the versions as the migration leaves those of release 0.1.0."""
    with registry.write() as session:
        session.execute(update(Version).values(runtime_signature=None))
