"""Certificates. Cameras and the server's own programs have an authority each, so that a camera's
certificate opens only the cameras' door."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from trapline_deploy.folder import Fleet, put
from trapline_edge.errors import TraplineError

PEM = serialization.Encoding.PEM
LIFE = timedelta(days=5 * 365)
RENEW_WITHIN = timedelta(days=365)
_AUTHORITY_LIFE = timedelta(days=40 * 365)
_LONG_AGO = datetime(2020, 1, 1, tzinfo=timezone.utc)
"""As each one's start, so that a server whose clock is behind refuses none."""


def key_at(path: Path) -> ec.EllipticCurvePrivateKey:
    """Made if it is not there."""
    if not path.exists():
        key, form = ec.generate_private_key(ec.SECP256R1()), serialization.PrivateFormat.PKCS8
        put(path, key.private_bytes(PEM, form, serialization.NoEncryption()))
    return cast(
        ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(path.read_bytes(), None)
    )


def read_certificate(path: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(path.read_bytes())


def is_due(path: Path) -> bool:
    return read_certificate(path).not_valid_after_utc - datetime.now(timezone.utc) < RENEW_WITHIN


def names_in(path: Path) -> set[str]:
    extension = read_certificate(path).extensions.get_extension_for_class(
        x509.SubjectAlternativeName
    )
    return {str(name.value) for name in extension.value}


class Authority:
    def __init__(self, fleet: Fleet, name: str) -> None:
        self.file, self._key_file = fleet.trust / f"{name}-ca.pem", fleet.keys / f"{name}-ca.key"
        self._name = _named(f"Trapline {name}")
        if not self.file.exists():
            unused = ["digital_signature", "content_commitment", "key_encipherment"]
            unused += ["data_encipherment", "key_agreement", "encipher_only", "decipher_only"]
            usage = x509.KeyUsage(key_cert_sign=True, crl_sign=True, **dict.fromkeys(unused, False))
            built = self._begin(self._name, key_at(self._key_file).public_key(), _AUTHORITY_LIFE)
            built = built.add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
            put(
                self.file,
                built.add_extension(usage, True).sign(self._key, hashes.SHA256()).public_bytes(PEM),
            )

    @property
    def _key(self) -> ec.EllipticCurvePrivateKey:
        if not self._key_file.exists():
            raise TraplineError(f"{self._key_file} is missing: put it back")
        return key_at(self._key_file)

    def issue(
        self, path: Path, name: str, key: ec.EllipticCurvePublicKey, hosts: Sequence[str] = ()
    ) -> int:
        """For a server if it has `hosts`, and otherwise for a client. Returns its serial number."""
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        built = self._begin(_named(name), key, LIFE)
        built = built.add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        built = built.add_extension(x509.ExtendedKeyUsage([purpose]), False)
        if hosts:
            built = built.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), False)
        certificate = built.sign(self._key, hashes.SHA256())
        put(path, certificate.public_bytes(PEM))
        return certificate.serial_number

    def list_revoked(self, path: Path, serials: Sequence[int]) -> None:
        """It never runs out, since Mosquitto would then shut every camera out."""
        if path.exists():
            listed = x509.load_pem_x509_crl(path.read_bytes())
            if {each.serial_number for each in listed} == set(serials):
                return
        built = x509.CertificateRevocationListBuilder(
            self._name, _LONG_AGO, _LONG_AGO + 2 * _AUTHORITY_LIFE
        )
        for serial in serials:
            entry = x509.RevokedCertificateBuilder(serial, _LONG_AGO)
            built = built.add_revoked_certificate(entry.build())
        put(path, built.sign(self._key, hashes.SHA256()).public_bytes(PEM))

    def _begin(
        self, subject: x509.Name, key: ec.EllipticCurvePublicKey, life: timedelta
    ) -> x509.CertificateBuilder:
        until, serial = datetime.now(timezone.utc) + life, x509.random_serial_number()
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        built = x509.CertificateBuilder(self._name, subject, key, serial, _LONG_AGO, until)
        built = built.add_extension(x509.SubjectKeyIdentifier.from_public_key(key), False)
        return built.add_extension(issuer, False)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
