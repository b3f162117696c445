"""Pages that show models and their versions."""
