"""Goldens as a table: CSV or Parquet. Only this package imports pyarrow.

pyarrow starts a thread, which the sandbox's parent must not have, so import this only to read a
table. Its `array`, `scalar` and `to_numpy` import pandas, which takes longer than reading most
tables, so none of them is used.
"""

import os

# Its own allocator reserves 1 GiB at once, which would count against the sandbox's memory limit.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
