"""Compute metrics from labels, on all rows and on slices, and judge them beside a baseline."""
