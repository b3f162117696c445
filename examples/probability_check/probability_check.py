"""Catches a classifier that was exported without its softmax."""

import numpy as np

from onnxgate.checks import Candidate, Result


def check(candidate: Candidate) -> Result:
    output = candidate.options.get("output", candidate.signature.outputs[0].name)
    tolerance = candidate.options.get("tolerance", 1e-4)
    worst = 0.0
    for case in candidate.cases():
        rows = case.outputs[output]
        error = np.abs(rows.sum(axis=-1) - 1).max()
        if not (error <= tolerance and rows.min() >= 0):
            return Result("fail", f"`{output}` holds no probabilities in case `{case.name}`.")
        worst = max(worst, error)
    return Result("pass", f"Every row of `{output}` sums to 1.", {"largest_error": worst})
