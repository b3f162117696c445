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
