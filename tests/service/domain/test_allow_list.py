"""Pure functions: nothing here resolves a name or opens a connection."""

from ipaddress import ip_address

import pytest

from onnxgate.domain.allow_list import AllowList, Url
from tests.support.refusals import refusal

HOST = "ci.example.com"
PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
PRIVATE = ["10.1.2.3", "192.168.0.9", "100.64.0.1", "fd12::1", "::ffff:10.1.2.3", "2002:a01:203::"]
SPECIAL = [
    *("127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::7f00:1"),
    *("0.0.0.0", "::", "169.254.7.7", "fe80::1", "fec0::1", "224.0.0.1", "255.255.255.255"),
]


def allowed(setting, host=HOST):
    rules = AllowList.parse(setting)
    return [each for each in PUBLIC + PRIVATE + SPECIAL if rules.allows(host, ip_address(each))]


@pytest.mark.parametrize("setting", ["", " , ", "*"])
def test_by_default_only_public_addresses_are_allowed(setting):
    assert allowed(setting) == allowed(setting, "localhost") == PUBLIC


@pytest.mark.parametrize("setting", [HOST, "CI.example.com.", "*.example.com", f"other, {HOST}"])
def test_a_listed_name_may_be_private_but_not_loopback_or_link_local(setting):
    assert allowed(setting) == PUBLIC + PRIVATE


@pytest.mark.parametrize("host", ["example.com", "notexample.com", "example.com.example.org"])
def test_a_wildcard_covers_only_subdomains(host):
    assert allowed("*.example.com", host) == []


def test_a_list_allows_only_what_it_holds():
    assert allowed("10.0.0.0/8") == ["10.1.2.3", "::ffff:10.1.2.3"]
    assert allowed("127.0.0.1, [::1]") == ["127.0.0.1", "::1", "::ffff:127.0.0.1"]
    assert allowed("*, fd00::/8") == [*PUBLIC, "fd12::1"]
    assert "127.0.0.1" in allowed("localhost", "localhost")
    assert allowed("localhost") == []


@pytest.mark.parametrize(
    ("setting", "host", "expected"),
    [
        ("", HOST, True),
        ("", "localhost", False),
        ("", "10.1.2.3", False),
        ("10.0.0.0/8", HOST, True),
        ("127.0.0.1", "localhost", True),
        ("other.example.com", HOST, False),
    ],
)
def test_a_host_is_refused_early_only_if_no_address_could_save_it(setting, host, expected):
    assert AllowList.parse(setting).could_allow(host) is expected


@pytest.mark.parametrize("entry", [f"https://{HOST}", f"{HOST}:443", "10.0.0.1/8", "ci*", "*."])
def test_a_bad_entry_is_named_with_its_setting(entry):
    detail = refusal(AllowList.parse, f"10.0.0.0/8,{entry}").detail
    assert f"ONNXGATE_ALLOWED_DESTINATIONS holds `{entry}`" in detail


def test_a_url_is_taken_apart():
    assert Url.parse("https://CI.example.com.?a=1#b") == (
        Url(True, HOST, 443, "CI.example.com.", "/?a=1")
    )
    assert Url.parse("http://[fd12::1]:81/in") == Url(False, "fd12::1", 81, "[fd12::1]:81", "/in")


@pytest.mark.parametrize(
    "url",
    [
        *("", HOST, f"ftp://{HOST}", "http://", f"http://a:b@{HOST}", f"http://{HOST}\\@other"),
        *(
            f"http://{HOST}:0",
            f"http://{HOST}:99999",
            f"http://{HOST}/a b",
            f"http://{HOST}/\r\nA:",
        ),
        *("http://2130706433", "http://0x7f.1", "http://[fe80::1%25a]", "http://[x", "http://é.de"),
    ],
)
def test_a_url_that_could_be_read_in_two_ways_is_refused(url):
    assert refusal(Url.parse, url).code == "invalid_url"
