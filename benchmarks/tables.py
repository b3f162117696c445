"""Labelled tables, random forests that are trained on such rows, and a policy that judges them."""

from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

#: The limits that `evaluation_script.py` applies too.
POLICY = {
    "tolerances": {
        "output_probability": {
            "evaluate": {
                "auc": {"min": 0.8, "max_drop": 0.02},
                "log_loss": {"max": 0.6, "max_increase": 0.05},
            },
            "slices": ["region"],
        },
        "output_label": {"evaluate": {"f1": {"min": 0.4}}},
    }
}
_FEATURES = 10
_TRAINING_ROWS = 2000
_REGIONS = ("north", "east", "south", "west")


def write_table(path: Path, rows: int) -> Path:
    """CSV or Parquet, by the suffix."""
    random = np.random.default_rng(0)
    features, labels = _labelled_rows(random, rows)
    table = pd.DataFrame(features).add_prefix("f")
    table = table.assign(region=random.choice(_REGIONS, rows), label=labels)
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
    return path


def write_forest(path: Path, week: int) -> Path:
    """Fifty trees with a ZipMap. Each week has its own training rows."""
    features, labels = _labelled_rows(np.random.default_rng(1 + week), _TRAINING_ROWS)
    forest = RandomForestClassifier(50, max_depth=8, random_state=week).fit(features, labels)
    path.write_bytes(to_onnx(forest, features[:1]).SerializeToString())
    return path


def _labelled_rows(random: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    features = random.normal(size=(rows, _FEATURES)).astype(np.float32)
    return features, (features[:, :3].sum(axis=1) + random.normal(size=rows) > 0).astype(int)
