"""Tell a real change on a slice from the noise of its few rows."""

from dataclasses import dataclass

import numpy as np

from onnxgate.domain.evaluation import ROUNDING, Breach, MetricName
from onnxgate_workers.engine.evaluation.metrics import METRICS
from onnxgate_workers.engine.evaluation.predictions import Predictions

#: The share of resamples that may be within the limit: per comparison, and summed over all.
_DOUBT, _DOUBT_IN_ALL = 0.025, 0.25
_MIN_RESAMPLES, _MAX_RESAMPLES = 100, 1000
#: Resamples times predictions. Many predictions have little noise, and need fewer resamples.
_WORK = 20_000_000


@dataclass(frozen=True)
class PairedBootstrap:
    comparisons: int
    predictions: int
    """How many the whole set has."""

    def confirms(
        self, metric: MetricName, ours: Predictions, theirs: Predictions, breach: Breach
    ) -> bool:
        """Whether the change is beyond the limit in nearly every resample.

        Both models get the same rows, each drawn a Poisson number of times. A resample on which the
        metric is undefined shows no change, so a few rows or a few positives cannot confirm one.
        """
        resamples = min(max(_WORK // self.predictions, _MIN_RESAMPLES), _MAX_RESAMPLES)
        allowed = int(resamples * min(_DOUBT, _DOUBT_IN_ALL / self.comparisons))
        rows, row_of_entry = np.unique(ours.rows, return_inverse=True)
        after, before = METRICS[metric](ours), METRICS[metric](theirs)
        direction = -1 if breach.key == "max_drop" else 1
        random = np.random.default_rng(0)
        for _ in range(resamples):
            weights = random.poisson(size=len(rows)).astype(float)[row_of_entry]
            allowed -= not (after(weights) - before(weights)) * direction > breach.limit + ROUNDING
            if allowed < 0:
                return False
        return True
