"""What a worker finds in a model, and all that can be told from it without the model."""
