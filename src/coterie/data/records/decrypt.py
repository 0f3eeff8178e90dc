"""Encrypted record files: blocks of AES-GCM, then a trailer. Plain text stays in memory.

Each block is authenticated, but the format does not authenticate the order of the blocks.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from coterie.data.records.header import damaged
from coterie.errors import CoterieError

MAGIC = struct.pack("<I", 0x7F3A5ED8)
TRAILER = b"\0\0\0\0AES-GCMENCRYPT"
CUSTOM_TRAILER = b"\0\0\0\0UDF-ENCENCRYPT"
# Magic, tag, length of the rest, length of the IV, IV, length of the ciphertext.
BLOCK_HEAD = struct.Struct("<4s16sII16sI")
NONCE_SIZES = (12, 16)  # releases of MindSpore differ in how much of the IV they use


def _ends_with(file: BinaryIO, trailer: bytes) -> bool:
    file.seek(max(file.seek(0, os.SEEK_END) - len(trailer), 0))
    return file.read() == trailer


def is_encrypted(file: BinaryIO, path: Path) -> bool:
    file.seek(4)
    mark = file.read(4)  # in a plain file, the high half of the header's length
    if any(mark) and _ends_with(file, CUSTOM_TRAILER):
        raise CoterieError(f"{path} was encrypted with a custom function. Decrypt it with that.")
    return mark == MAGIC


def plain_blocks(file: BinaryIO, path: Path, key: str | bytes | None) -> Iterator[bytes]:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if key is None:
        raise CoterieError(f"{path} is encrypted. Give its key.")
    secret = key.encode(errors="surrogateescape") if isinstance(key, str) else key
    if not isinstance(secret, bytes) or len(secret) not in (16, 24, 32):
        raise CoterieError(f"The key for {path} must be text of 16, 24 or 32 characters.")
    if not _ends_with(file, TRAILER):
        raise damaged(path, f"byte {file.tell()}", "the encrypted file is cut short")
    cipher, end = AESGCM(secret), file.tell() - len(TRAILER)
    file.seek(0)
    while (start := file.tell()) < end:
        length = int.from_bytes(file.read(4), "big")
        if not BLOCK_HEAD.size <= length <= min(end - start - 4, (1 << 31) - 1):
            raise damaged(path, f"byte {start}", "an encrypted block has a false length")
        _, tag, _, _, iv, _ = BLOCK_HEAD.unpack(file.read(BLOCK_HEAD.size))
        sealed = file.read(length - BLOCK_HEAD.size) + tag
        for size in NONCE_SIZES:
            try:
                yield cipher.decrypt(iv[:size], sealed, None)
                break
            except InvalidTag:
                continue
        else:
            if start:  # the key opened the blocks before this one
                raise damaged(path, f"byte {start}", "an encrypted block was altered")
            raise CoterieError(
                f"Cannot decrypt {path}: the key is wrong, or the block at byte 0 is damaged. "
                "Check the key."
            )
