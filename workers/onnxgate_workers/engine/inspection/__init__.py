"""Find a model's structure, and what would make it easier to serve."""
