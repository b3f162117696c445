"""The former home of `case_fits`, for `checks.equivalence` alone."""

from onnxgate_workers.engine.steps.support.sample_runs import case_fits

__all__ = ["case_fits"]
