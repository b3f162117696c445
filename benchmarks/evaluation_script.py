"""What teams run on a retrained model: `python evaluation_script.py NEW PUBLISHED TABLE`."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.metrics import f1_score, log_loss, roc_auc_score

new, published, path = sys.argv[1:]
table = pd.read_csv(path)
features = table.drop(columns=["region", "label"]).to_numpy(np.float32)

for name, model in (("new", new), ("old", published)):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    classes, scores = session.run(None, {"X": features})
    table[f"{name}_class"], table[name] = classes, [row[1] for row in scores]

assert roc_auc_score(table.label, table.new) >= 0.8
assert log_loss(table.label, table.new) <= 0.6
assert f1_score(table.label, table.new_class) >= 0.4
for rows in (table, *(rows for _, rows in table.groupby("region"))):
    assert roc_auc_score(rows.label, rows.new) >= roc_auc_score(rows.label, rows.old) - 0.02
    assert log_loss(rows.label, rows.new) <= log_loss(rows.label, rows.old) + 0.05
