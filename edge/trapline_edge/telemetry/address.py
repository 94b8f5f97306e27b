"""Broker URLs."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def parse_address(url: str) -> Address:
    """Raises ValueError, without repeating a URL that may hold a secret."""
    if "@" in url:
        raise ValueError("put the login in the config's username and password_file, not the URL")
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in _PORTS
            and parts.hostname
            and parts.path in ("", "/")
            and parts.port != 0
        ):
            parts.hostname.encode("idna")
            port = parts.port or _PORTS[parts.scheme]
            return Address(parts.hostname, port, tls=parts.scheme == "mqtts")
    except ValueError:
        pass
    raise ValueError(f"{url!r} is not of the form mqtt://HOST:PORT or mqtts://HOST:PORT")
