"""Small models that compute something, and an independent way to run any model."""

import numpy as np
import onnx
import onnxruntime

from tests.support.cases import parse

LAYERS = 10
FEED = np.array([[-1.5, 0.5, 2.0], [3.0, -0.25, 1.0]], np.float32)
WEIGHT = np.array([[1.0, -2.0, 0.5], [0.25, 3.0, -1.0], [2.0, 0.75, 1.5]], np.float32)


class Samples:
    """Writes variants of `y = x @ WEIGHT`, and its golden inputs, into one folder."""

    def __init__(self, folder):
        self.folder = folder
        self._count = 0
        self.goldens = self.npz(x=FEED)

    def model(self, scale=1.0, signature="(float[N,3] x) => (float[N,3] y)", body=None):
        """Each call gives other bytes, so that the registry makes a new version of them."""
        weights = {"weight": WEIGHT * np.float32(scale)}
        return self.save(parse(signature + (body or "{ y = MatMul(x, weight) }"), weights=weights))

    def save(self, model):
        path = self._path(".onnx")
        model.doc_string = path.stem
        onnx.save(model, path)
        return path

    def npz(self, **arrays):
        np.savez(path := self._path(".npz"), **arrays)
        return path

    def _path(self, suffix):
        self._count += 1
        return self.folder / f"sample_{self._count}{suffix}"


def run(path, feed):
    """A model's outputs by name, from onnxruntime and none of the code under test."""
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def checks_of(client, job):
    """The checks in the report of a job's version, by name."""
    return {check.name: check for check in client.report(job.model, job.version).checks}


def network(samples, changed=(), **saving):
    weights = {
        f"w{layer}": np.random.default_rng([layer, layer in changed]).normal(size=(256, 256))
        for layer in range(LAYERS)
    }
    body = " ".join(f"h{layer + 1} = MatMul(h{layer}, w{layer})" for layer in range(LAYERS))
    model = parse(f"(double[1,256] h0) => (double[1,256] h{LAYERS}) {{ {body} }}", weights=weights)
    (folder := samples.folder / f"network{changed}").mkdir()
    onnx.save(model, folder / "net.onnx", **saving)
    return folder / "net.onnx"
