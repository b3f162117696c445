"""The engine's CPU time and memory for a table of goldens.

python -m benchmarks.tables prepare FOLDER ROWS, then python -m benchmarks.tables run FOLDER FILE
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

FEATURES = 10


def prepare(folder, rows):
    """A random forest with a ZipMap, and labelled rows with a column to slice by."""
    import numpy as np
    import pandas as pd
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    random = np.random.default_rng(0)
    x = random.normal(size=(int(rows), FEATURES)).astype(np.float32)
    labels = (x[:, :3].sum(axis=1) + random.normal(size=len(x)) > 0).astype(int)
    forest = RandomForestClassifier(50, max_depth=8, random_state=0).fit(x[:2000], labels[:2000])
    Path(folder, "forest.onnx").write_bytes(to_onnx(forest, x[:1]).SerializeToString())
    table = pd.DataFrame(x).add_prefix("f")
    table = table.assign(region=random.choice(["north", "south"], len(x)), label=labels)
    table.to_parquet(Path(folder, f"{rows}.parquet"))
    table.to_csv(Path(folder, f"{rows}.csv"), index=False)


def run(folder, file):
    from tests.support.engine import EngineDriver

    with tempfile.TemporaryDirectory() as scratch:
        driver = EngineDriver(Path(scratch), Path(folder, "forest.onnx"))
        table, policy = Path(folder, file).read_bytes(), {"*": {"min_accuracy": 0.7}}
        stages = {
            "store": lambda: driver.send(table).extents is not None,
            "send again": lambda: driver.send(table).extents is None,
            "gate": lambda: driver.gate(tolerances=policy)["regression"].outcome == "pass",
        }
        for name, stage in stages.items():
            start = time.process_time()
            assert stage(), name
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"{name}: {time.process_time() - start:.2f} s, peak so far {peak} MiB")


if __name__ == "__main__":
    {"prepare": prepare, "run": run}[sys.argv[1]](*sys.argv[2:])
