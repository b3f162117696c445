"""Inputs that the goldens do not hold: making them, running them and judging the results."""
