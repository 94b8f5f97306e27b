"""A broker's password and certificates, read at start-up, where a wrong path is no outage."""

import ssl

from trapline_edge.config import BrokerSettings
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.address import Address, is_loopback

_NO_CHECK_TIME = 0x200000
"""OpenSSL's flag, which Python does not name."""


def read_credentials(
    settings: BrokerSettings, address: Address
) -> tuple[str | None, ssl.SSLContext | None]:
    if not (address.tls or is_loopback(address.host) or settings.unencrypted):
        raise TraplineError(
            f"anyone on the way to {address.host} could read and forge what mqtt:// carries: use "
            "mqtts://, or accept that with --unencrypted or broker.unencrypted = true"
        )
    if (settings.ca_file or settings.key_file) and not address.tls:
        raise TraplineError("a certificate is set, so broker.url must begin with mqtts://")
    if settings.password_file and not settings.username:
        raise TraplineError("broker.password_file is set, so broker.username is needed too")
    file = settings.password_file
    try:
        password = file.read_text("utf-8-sig").rstrip("\r\n") if file else None
        if not address.tls:
            return password, None
        context = ssl.create_default_context(cafile=(file := settings.ca_file))
        context.verify_flags |= _NO_CHECK_TIME * settings.ignore_clock
        if file := settings.certificate_file:
            context.load_cert_chain(file, settings.key_file)
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        its_key = " and its key" * (file == settings.certificate_file)
        raise TraplineError(f"cannot read {file}{its_key}: {cause}") from error
    return password, context
