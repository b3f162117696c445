"""Damage a real model's weights at random, and ask `explain` where."""

import numpy as np
import onnx
from onnx import numpy_helper

from onnxgate_workers import local
from tests.support.real_models import OCR_DETECTOR, REAL_MODELS

MODELS = [
    REAL_MODELS["ocr_classifier"],
    OCR_DETECTOR,
    REAL_MODELS["ocr_recognizer"],
    REAL_MODELS["minilm"],
]


def add_noise(weight, random):
    return weight + random.normal(0, weight.std() * random.uniform(0.01, 0.5), weight.shape)


def rescale(weight, random):
    return weight * random.choice([-1, 0.5, 0.95, 1.05, 2])


def zero_a_tenth(weight, random):
    return np.where(random.random(weight.shape) < 0.1, 0, weight)


def shuffle(weight, random):
    return random.permutation(weight.ravel()).reshape(weight.shape)


DAMAGES = (add_noise, rescale, zero_a_tenth, shuffle)


def weights_by_output(graph):
    """The weight of each Conv and MatMul that has one, by the node's output."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    nodes = (node for node in graph.node if node.op_type in ("Conv", "MatMul"))
    return {node.output[0]: stored[node.input[1]] for node in nodes if node.input[1] in stored}


def explain_damage(real, folder, count, seed):
    """The outputs of `count` damaged nodes, and the values that `explain` names, worst first."""
    random = np.random.default_rng([count, seed])
    model = onnx.load(real.path())
    weights = weights_by_output(model.graph)
    damaged = random.choice(list(weights), count, replace=False).tolist()
    for tensor in map(weights.get, damaged):
        values = random.choice(DAMAGES)(numpy_helper.to_array(tensor), random)
        tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))
    onnx.save(model, folder / "damaged.onnx")
    np.savez(folder / "case.npz", **real.feed())
    found = local.explain(folder / "damaged.onnx", real.path(), goldens=folder / "case.npz")
    return damaged, [suspect.value for suspect in found.suspects]
