"""Find the bytes that local files and stored ones have in common, so that they need not travel."""
