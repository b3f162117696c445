"""The Python client. It loads none of the server.

`methods/` has every public method. Those that need more than one request call into `catalog`,
`jobs` and `publishing`, which build on `uploads`, `downloads` and `connection`.
"""

from onnxgate.client.client import Client

__all__ = ["Client"]
