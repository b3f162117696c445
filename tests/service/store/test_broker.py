"""Which broker URLs are accepted, and what TLS checks."""

import pytest
import trustme

from onnxgate.settings import Settings
from onnxgate.store.broker import JobNotifier
from tests.support.refusals import refusal
from tests.support.servers import Redis


@pytest.mark.slow
@pytest.mark.parametrize("certified_host", ["127.0.0.1", "other.invalid"])
def test_a_certificate_is_checked_unless_the_url_says_otherwise(tmp_path, certified_host):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    certificate = authority.issue_cert(certified_host).private_key_and_cert_chain_pem
    certificate.write_to_path(pem := tmp_path / "redis.pem")

    with Redis(tmp_path, certificate=pem) as redis:

        def connects(query):
            notifier = JobNotifier(Settings(data_dir=tmp_path, broker_url=redis.url + query))
            with notifier.app:
                return notifier.is_reachable()

        assert not connects("")
        assert connects(f"?ssl_ca_certs={ca}") == (certified_host == "127.0.0.1")
        assert connects("?ssl_cert_reqs=none")


def test_sentinel_is_refused_with_a_sentence(tmp_path):
    notifier = JobNotifier(Settings(data_dir=tmp_path, broker_url="sentinel://127.0.0.1:1/0"))
    assert "Sentinel is not supported" in refusal(notifier.require_known_kind).detail
