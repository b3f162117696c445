"""Get published versions to where they are served: a cache, a bundle or a model repository."""
