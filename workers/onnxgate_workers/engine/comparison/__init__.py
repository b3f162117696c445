"""Measure outputs against expected values and labels, then judge the measurements."""
