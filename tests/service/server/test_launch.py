"""What stops a server from starting."""

import pytest

from tests.support.servers import run_cli


@pytest.mark.parametrize("verb", ["serve", "api"])
def test_a_server_without_tokens_binds_to_loopback_only(verb, inproc):
    refused = run_cli(verb, "--host", "0.0.0.0", "--data-dir", inproc.registry.settings.data_dir)

    assert refused.returncode == 3
    assert "onnxgate token create" in refused.stderr
