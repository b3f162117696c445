"""The names of what workers derive from a version and keep beside its files."""

#: Each large weight's digest and count of non-finite values.
WEIGHTS = "weights.json.gz"
#: The graph without its large weights, for viewers.
OUTLINE = "outline.onnx.gz"
#: Nodes, values and initializers, for inspection and diffs.
STRUCTURE = "structure.json.gz"
