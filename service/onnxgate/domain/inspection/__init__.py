"""A model's stored structure, and the listings and diffs that are computed from it."""
