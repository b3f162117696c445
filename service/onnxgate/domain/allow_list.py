"""Where webhooks and check services may be. Nothing here touches the network."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

from onnxgate.domain.errors import Invalid

Address = IPv4Address | IPv6Address

SETTING = "ONNXGATE_ALLOWED_DESTINATIONS"
ANY_PUBLIC = "*"

_LOCALHOST = "localhost"
# The last label starts with a letter, because resolvers read `0x7f.1` and `2130706433` as numbers.
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.){0,126}[a-z][a-z0-9_-]{0,62}")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAT64 = IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class Url:
    secure: bool
    host: str
    port: int
    authority: str
    target: str
    """The path and the query."""

    @classmethod
    def parse(cls, url: str) -> Self:
        if not re.fullmatch(r"[!-\[\]-~]+", url):
            raise _bad_url("Percent-encode spaces, backslashes and all that is not ASCII")
        try:
            parts = urlsplit(url)
            host, port = (parts.hostname or "").removesuffix("."), parts.port
        except ValueError:
            raise _bad_url("Its host or port cannot be read") from None
        if parts.scheme not in _DEFAULT_PORTS:
            raise _bad_url("It must start with http:// or https://")
        if "@" in parts.netloc:
            raise _bad_url("Leave out the user name and password: requests are signed")
        if port == 0 or "%" in host or not (_literal(host) or _HOST_NAME.fullmatch(host)):
            raise _bad_url("Its host or port cannot be read")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        port = port or _DEFAULT_PORTS[parts.scheme]
        return cls(parts.scheme == "https", host, port, parts.netloc, target)


@dataclass(frozen=True)
class AllowList:
    public: bool
    names: tuple[str, ...]
    """Whole host names, and endings such as `.example.com`."""
    networks: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def parse(cls, setting: str) -> Self:
        """An empty setting allows every public address, and no other."""
        entries = setting.lower().replace(",", " ").split() or [ANY_PUBLIC]
        names, networks = [], []
        for entry in entries:
            if _HOST_NAME.fullmatch(entry.removeprefix("*.").removesuffix(".")):
                names.append(entry.removeprefix("*").removesuffix("."))
            elif entry != ANY_PUBLIC:
                networks.append(_network(entry))
        return cls(ANY_PUBLIC in entries, tuple(names), tuple(networks))

    def allows(self, host: str, address: Address) -> bool:
        """Whether `host` may be reached at `address`, which is what its name resolved to."""
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        if any(address in network for network in self.networks):
            return True
        # Whoever controls a name's DNS must not be able to point it at the worker itself, or at a
        # cloud's metadata service.
        if address.is_loopback:
            return host == _LOCALHOST and self._names(host)
        address = _carried(address)
        if _is_special(address):
            return False
        return self._names(host) or (self.public and address.is_global)

    def could_allow(self, host: str) -> bool:
        """False if the host is refused whatever it resolves to."""
        if host == _LOCALHOST:
            return any(self.allows(host, ip_address(own)) for own in ("127.0.0.1", "::1"))
        if address := _literal(host):
            return self.allows(host, address)
        return self.public or bool(self.networks) or self._names(host)

    def _names(self, host: str) -> bool:
        return any(host.endswith(name) if name[0] == "." else host == name for name in self.names)


def not_allowed(host: str, *addresses: Address) -> Invalid:
    found = ", ".join(str(address) for address in addresses if str(address) != host)
    return Invalid(
        "destination_not_allowed",
        f"`{host}`{f' (at {found})' if found else ''} is not an allowed destination. The operator "
        f"can add it to {SETTING}, which allows only public addresses while it is empty.",
    )


def _literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def _carried(address: Address) -> Address:
    """The IPv4 address that a gateway would pass the connection on to, if there is one."""
    if isinstance(address, IPv4Address):
        return address
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour or address


def _is_special(address: Address) -> bool:
    return (
        address.is_loopback
        or address.is_link_local
        or address.is_multicast
        or address.is_unspecified
        or address.is_reserved
        or (isinstance(address, IPv6Address) and address.is_site_local)
    )


def _network(entry: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(entry.strip("[]"))
    except ValueError:
        raise Invalid(
            "invalid_setting",
            f"{SETTING} holds `{entry}`. An entry is a host (`ci.example.com`, `*.example.com`), "
            "an address, a network (`10.0.0.0/8`) or `*`, with no scheme or port.",
        ) from None


def _bad_url(advice: str) -> Invalid:
    return Invalid("invalid_url", f"The destination's URL cannot be used. {advice}.")
