"""ECDSA with SHA-256, under the key that a party also uses for TLS.

A purpose is prefixed to all that is signed, so an entry, a head and a TLS handshake cannot stand in
for each other.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from coterie.errors import CoterieError
from coterie.net.identity import checked_certificate, generate
from coterie.net.links import Links

Purpose = Literal["entry", "head"]
_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Credentials:
    key: bytes = field(repr=False)
    certificates: Mapping[str, bytes]  # every party's
    simulated: bool = False

    @classmethod
    def thrown_away(cls, links: Links) -> Self:
        """For links that have no identities. All parties call this."""
        own = generate(links.name)
        told = links.announce("certificate", own.certificate, bytes)
        return cls(own.key, {p: checked_certificate(pem, p) for p, pem in told.items()}, True)

    def sign(self, purpose: Purpose, message: bytes) -> str:
        key = serialization.load_pem_private_key(self.key, password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise CoterieError("This key cannot sign an audit log. Make one with `coterie keygen`.")
        return key.sign(_prefixed(purpose, message), _ECDSA).hex()


def is_signed(certificate: bytes, purpose: Purpose, message: bytes, signature: str) -> bool:
    """An expired certificate still vouches for what it signed."""
    try:
        key, raw = (
            x509.load_pem_x509_certificate(certificate).public_key(),
            bytes.fromhex(signature),
        )
        if not isinstance(key, ec.EllipticCurvePublicKey) or raw.hex() != signature:
            return False
        key.verify(raw, _prefixed(purpose, message), _ECDSA)
    except (InvalidSignature, UnsupportedAlgorithm, ValueError, x509.InvalidVersion):
        return False
    return True


def _prefixed(purpose: Purpose, message: bytes) -> bytes:
    return f"coterie/1/audit {purpose}\n".encode() + message
