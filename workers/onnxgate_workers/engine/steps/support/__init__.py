"""Code that the steps use, and that is not a step itself."""
