"""A party's key and self-signed certificate. Trust comes from pinning, never from an issuer."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from coterie.errors import CoterieError

# TLS wants a host name. All certificates carry this one, so a party may move without a new key.
HOST = "coterie.invalid"
LIFETIME = timedelta(days=5 * 365)
_REMAKE = "Its owner makes one with `coterie keygen NAME` and sends NAME.pem to every party."


@dataclass(frozen=True)
class Identity:
    key: bytes = field(repr=False)
    certificate: bytes


def check_spelling(name: str) -> None:
    """A party's name must suit a certificate, a file and a terminal."""
    if not (name.isprintable() and 0 < len(name.encode()) <= 64) or set(name) & set("/\\:"):
        raise CoterieError(f"{name!r} cannot name a party. Choose a short word, such as 'bank'.")


def generate(name: str) -> Identity:
    check_spelling(name)
    key = ec.generate_private_key(ec.SECP256R1())
    public, now = key.public_key(), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        x509.CertificateBuilder(subject, subject, public, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # clocks differ
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        # These let TLS tell apart two certificates made under one name.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return Identity(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        certificate.public_bytes(pem),
    )


def write_identity(name: str, folder: str | Path) -> Identity:
    """Write NAME.key, readable by its owner only, and NAME.pem."""
    identity, key_path = generate(name), Path(folder, f"{name}.key")
    try:
        with os.fdopen(os.open(key_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
            out.write(identity.key)
        Path(folder, f"{name}.pem").write_bytes(identity.certificate)
    except FileExistsError:
        raise CoterieError(
            f"{key_path} already exists. To replace it, move it away first; "
            "every party will then need the new certificate."
        ) from None
    except OSError as error:
        raise CoterieError(
            f"Cannot write {error.filename or key_path}: {error.strerror}. Choose another folder."
        ) from None
    return identity


def read_certificate(path: str | Path) -> bytes:
    return checked_certificate(_read(path, "certificate", _REMAKE), str(path))


def checked_certificate(text: bytes, where: str) -> bytes:
    """Exactly one certificate that is fit to pin, in canonical PEM."""
    if b"PRIVATE KEY" in text:
        raise CoterieError(
            f"{where} holds a private key, which must stay with its owner. "
            "Give the certificate, NAME.pem, instead."
        )
    try:
        (certificate,) = x509.load_pem_x509_certificates(text)
        extensions = [extension.value for extension in certificate.extensions]
    except ValueError:
        raise CoterieError(f"{where} is not a single PEM certificate. {_REMAKE}") from None
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if end < datetime.now(UTC):
        raise CoterieError(f"{where} expired on {end:%Y-%m-%d}. {_REMAKE}")
    if start > datetime.now(UTC):
        raise CoterieError(f"{where} is not valid until {start:%Y-%m-%d}. Check the clock.")
    # Pinning an authority would also admit whatever it signs.
    if (
        x509.BasicConstraints(ca=False, path_length=None) not in extensions
        or x509.SubjectAlternativeName([x509.DNSName(HOST)]) not in extensions
    ):
        raise CoterieError(f"{where} is not a Coterie certificate. {_REMAKE}")
    return certificate.public_bytes(serialization.Encoding.PEM)


def read_key(path: str | Path) -> bytes:
    fix = "Give the NAME.key file that `coterie keygen NAME` wrote."
    key = _read(path, "key", fix)
    if b"BEGIN CERTIFICATE" in key:
        raise CoterieError(f"{path} holds a certificate, not just a key. {fix}")
    try:
        serialization.load_pem_private_key(key, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise CoterieError(f"{path} is not an unencrypted PEM private key. {fix}") from None
    return key


def fingerprint(certificate: bytes) -> str:
    """SHA-256 of the certificate, in hexadecimal."""
    return x509.load_pem_x509_certificate(certificate).fingerprint(hashes.SHA256()).hex()


def is_key_of(certificate: bytes, key: bytes) -> bool:
    try:
        public = serialization.load_pem_private_key(key, password=None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return public == x509.load_pem_x509_certificate(certificate).public_key()


def _read(path: str | Path, what: str, fix: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise CoterieError(f"Cannot read the {what} {path}: {error.strerror}. {fix}") from None
