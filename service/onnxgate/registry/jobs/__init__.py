"""Jobs, from submission to their end, and what workers read and write for them."""
