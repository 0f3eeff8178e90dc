"""TLS between two dialers, inside the streams that the listener splices together.

Both ends hold the same pinned identities as on their outer connections. The listener learns the
size and timing of frames and can stop them; it cannot read, alter, reorder or forge them.
"""

import secrets
import ssl
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives import serialization

from coterie.errors import PeerError
from coterie.net.channel import MAX_FRAME, Pipe
from coterie.net.roster import Roster

_LENGTH = 4  # bytes; frames state their length inside TLS, so the listener cannot re-cut them


class Tunnel:
    def __init__(self, pipe: Pipe, roster: Roster, name: str, key: bytes, peer: str) -> None:
        self._pipe, self._peer, self._listener = pipe, peer, roster.listener
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        pinned, serving = roster.certificates[peer].decode(), name < peer
        context = _context(serving, key, roster.certificates[name], pinned)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=serving)
        self._shake_hands()
        if self._tls.getpeercert(binary_form=True) != ssl.PEM_cert_to_DER_cert(pinned):
            raise self._forged()

    def put(self, frame: bytes) -> None:
        self._tls.write(len(frame).to_bytes(_LENGTH) + frame)
        self._pipe.put(self._outgoing.read())

    def get(self) -> bytes:
        self._incoming.write(self._pipe.get())
        try:
            size = int.from_bytes(self._tls.read(_LENGTH))
            if not 0 < size <= MAX_FRAME:
                raise self._forged()
            parts = []
            while size and (part := self._tls.read(min(size, 1 << 14))):  # a record at a time
                parts.append(part)
                size -= len(part)
        except ssl.SSLError:
            raise self._forged() from None
        if size or self._incoming.pending or self._tls.pending():
            raise self._forged()
        return b"".join(parts)

    def _shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self._flush()
                self._incoming.write(self._pipe.get())
            except ssl.SSLError:
                raise self._forged() from None
            else:
                return self._flush()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._pipe.put(self._outgoing.read())

    def _forged(self) -> PeerError:
        return PeerError(
            self._peer,
            f"could not be authenticated: what {self._listener} relayed was altered or not theirs.",
        )


def _context(serving: bool, key: bytes, certificate: bytes, pinned: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # the whole certificate is pinned instead
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=pinned)
    if serving:
        context.num_tickets = 0
    # `ssl` loads keys from files only, so ours touches the disk under a one-time password.
    password = secrets.token_hex(32).encode()
    sealed = serialization.load_pem_private_key(key, password=None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "identity.pem")
        path.write_bytes(sealed + certificate)
        context.load_cert_chain(path, password=password)
    return context
