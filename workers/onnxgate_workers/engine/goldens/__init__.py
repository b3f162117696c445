"""Golden cases: read from the files that people have, fitted to a model, and stored."""
