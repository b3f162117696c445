"""Each peer and onnxgate on the same work, in turn in one run. Run with `make bench`."""
