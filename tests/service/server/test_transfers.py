import inspect
import re

import pytest

from onnxgate.server.transfers import RequestHead
from tests.support.slow_clients import request


@pytest.mark.parametrize("name", ["1", "files", "a.zip"])
def test_exactly_the_routes_that_send_stored_files_are_transfers(inproc, name):
    for rule in inproc.app.url_map.iter_rules():
        if "GET" not in rule.methods or rule.rule.startswith(("/netron/", "/docs/")):
            continue
        source = inspect.getsource(inproc.app.view_functions[rule.endpoint])
        sends_files = bool(re.search(r"send_stored|send_tar_gz|def download", source))

        head = RequestHead.of(request("GET", re.sub("<.*?>", name, rule.rule)))

        assert head.is_transfer == sends_files, rule


@pytest.mark.parametrize(
    ("method", "route", "is_transfer"),
    [
        ("POST", "versions/1/ranges/model.onnx", True),
        ("POST", "versions/1/checksums/model.onnx", True),
        ("POST", "uploads?total=9&delta=true", True),
        ("PATCH", "uploads/1?delta=true", True),
        ("PATCH", "uploads/1?offset=%209&%64elta=true", True),
        ("GET", "versions/1%2F%66iles/model.onnx", True),
        ("POST", "uploads?total=9", False),
        ("POST", "versions/1/chunks", False),
    ],
)
def test_a_small_body_is_a_transfer_if_it_makes_the_server_read_files(method, route, is_transfer):
    assert RequestHead.of(request(method, f"/api/v1/models/m/{route}")).is_transfer == is_transfer
