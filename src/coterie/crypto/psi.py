"""Private set intersection.

Source: Kolesnikov, Kumaresan, Rosulek and Trieu (ePrint 2016/799), with three cuckoo tables and no
stash (Pinkas, Schneider and Zohner, ePrint 2016/930). Semi-honest, with AES as an ideal
permutation.

The asker puts each id in one bin, and learns a pseudorandom tag for that id alone, under a key of
that bin's own. The answerer, who holds the keys, sends the tag of each of its ids in all three of
its possible bins, in a secret random order. Both know both sizes beforehand. The asker learns which
of its ids are common; the answerer learns nothing until `open_matches`. No common id is missed, and
any false match at all has probability below 2^-40.
"""

import numpy as np
import polars as pl

from coterie.arrays import Array, Bytes, Flags, Ints, Words, ceil_div, kernel, spans
from coterie.crypto.aes import Permutation, Stream, derive_key, hash_blocks, joint_seed
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.errors import CoterieError
from coterie.net.channel import Channel
from coterie.progress import track

ABSENT = -1
_TABLES = 3
_PARTS = 4  # 512-bit code words: two of them differ in 128 places, except with probability 2^-100
_BINS_AT_ONCE = 1 << 15
_MAX_EVICTIONS = 100_000


class _Hashes:
    """The public functions of one run."""

    def __init__(self, channel: Channel, asked: int, offered: int) -> None:
        self._seed = joint_seed(channel)
        self.bins = int(1.27 * asked / _TABLES) + 128  # in each table
        self.tag_bytes = ceil_div(41 + (asked * offered).bit_length(), 8)
        self.chunks = [
            (t, part) for t in range(_TABLES) for part in spans(self.bins, _BINS_AT_ONCE)
        ]

    def digests(self, ids: pl.Series) -> Words:
        text = ids.str.join("").item().encode()
        lengths = ids.str.len_bytes().to_numpy().astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        digests, blocks = np.empty((len(ids), 2), np.uint64), lengths // 16 + 1
        for count in np.flatnonzero(np.bincount(blocks)):
            rows = np.flatnonzero(blocks == count)
            padded = np.zeros((count, len(rows), 16), np.uint8)
            _pad(np.frombuffer(text, np.uint8), starts[rows], lengths[rows], padded)
            hashed = hash_blocks(derive_key("psi id", self._seed), padded.view(np.uint64))
            _as_items(digests)[rows] = _as_items(hashed)
        return digests

    def places(self, digests: Words, table: int) -> Ints:
        draws = Permutation(derive_key("psi bin", self._seed, table))(digests)[:, 0]
        return (draws % np.uint64(self.bins)).view(np.int64)

    def codes(self, digests: Words, table: int) -> Words:
        keys = (derive_key("psi code", self._seed, table, part) for part in range(_PARTS))
        return np.stack([Permutation(key)(digests) for key in keys])

    def tags(self, rows: Words, table: int, bins: slice) -> Words:
        return hash_blocks(derive_key("psi tag", self._seed, table, bins.start), rows)


def ask(channel: Channel, ids: pl.Series, offered: int) -> Ints:
    """For each id, its place in the answerer's secret order, or ABSENT."""
    hashes = _Hashes(channel, len(ids), offered)
    extension = RowReceiver(channel, _PARTS)
    digests = hashes.digests(ids)
    occupants = np.full((_TABLES, hashes.bins), ABSENT, np.int32)
    if not _cuckoo(np.stack([hashes.places(digests, t) for t in range(_TABLES)], 1), occupants):
        raise CoterieError("The ids did not fit the join's hash tables, by rare chance. Run again.")

    tags = np.empty((_TABLES, hashes.bins, 2), np.uint64)
    for table, bins in track(hashes.chunks, "matching ids"):
        # An empty bin repeats the last id; the answerer cannot tell.
        codes = hashes.codes(digests.take(occupants[table, bins], axis=0), table)
        tags[table, bins] = hashes.tags(extension.rows(codes), table, bins)

    channel.count_opening("matches", len(ids), "from")
    found = np.full(len(ids), ABSENT)
    for table in range(_TABLES):
        theirs = channel.recv("psi tags", np.uint8, offered, hashes.tag_bytes)
        ours = tags[table].view(np.uint8)[:, : hashes.tag_bytes]
        ours_at = _frame(ours, occupants[table]).filter(pl.col("at") != ABSENT)
        both = ours_at.join(_frame(theirs, np.arange(offered)), on=["head", "tail"])
        found[both["at"].to_numpy()] = both["at_right"].to_numpy()
    return found


def answer(channel: Channel, ids: pl.Series, asked: int) -> Ints:
    """Returns the secret order in which `ids` were offered."""
    hashes = _Hashes(channel, asked, len(ids))
    secret = Stream.secret().words(_PARTS, 2)
    extension = RowSender(channel, secret)
    order = Stream.secret().permutation(len(ids))
    digests = hashes.digests(ids).take(order, axis=0)

    tags = np.empty((_TABLES, len(ids), 2), np.uint64)
    for table, bins in track(hashes.chunks, "matching ids"):
        if bins.start == 0:
            places = hashes.places(digests, table)
            chunk = (places // _BINS_AT_ONCE).astype(np.uint16)
            ends = np.cumsum(np.bincount(chunk, minlength=len(hashes.chunks) // _TABLES))
            members = iter(np.split(np.argsort(chunk, kind="stable"), ends))
        keys, in_chunk = extension.rows(bins.stop - bins.start), next(members)
        for part in spans(len(in_chunk), _BINS_AT_ONCE):
            these = in_chunk[part]
            rows = hashes.codes(digests.take(these, axis=0), table)
            for half in range(2):
                rows[..., half] &= secret[:, half, None]
            rows ^= keys.take(places[these] - bins.start, axis=1)
            _as_items(tags[table])[these] = _as_items(hashes.tags(rows, table, bins))
    channel.count_opening("matches", asked, "to")
    for table_tags in tags:
        channel.send("psi tags", table_tags.view(np.uint8)[:, : hashes.tag_bytes])
    return order


def open_matches(channel: Channel, places: Ints, offered: int) -> None:
    """The asker tells the answerer which of its ids to keep, as a set with no order."""
    kept = np.zeros(offered, np.bool_)
    kept[places] = True
    channel.send("common ids", np.packbits(kept), offered)


def learn_matches(channel: Channel, order: Ints) -> Ints:
    packed = channel.recv("common ids", np.uint8, ceil_div(len(order), 8), values=len(order))
    kept: Flags = np.unpackbits(packed, count=len(order)).view(np.bool_)
    return order[kept]


def _as_items(blocks: Words) -> Array:
    """Blocks as single elements, which NumPy moves much faster than rows."""
    return blocks.view(np.complex128)[:, 0]


def _frame(tags: Bytes, at: Array) -> pl.DataFrame:
    padded = np.zeros((len(tags), 16), np.uint8)
    padded[:, : tags.shape[1]] = tags
    head, tail = padded.view(np.uint64).T
    return pl.DataFrame({"head": head.copy(), "tail": tail.copy(), "at": at})


@kernel
def _pad(text: Bytes, starts: Ints, lengths: Ints, padded: Bytes) -> None:
    for row in range(len(starts)):
        for i in range(lengths[row]):
            padded[i >> 4, row, i & 15] = text[starts[row] + i]
        padded[-1, row, lengths[row] & 15] = 0x80


@kernel
def _cuckoo(places: Ints, occupants: Array) -> bool:
    for newcomer in range(len(places)):
        item, table = newcomer, 0
        for eviction in range(_MAX_EVICTIONS):
            for free in range(_TABLES):
                if occupants[free, places[item, free]] == ABSENT:
                    table = free
                    break
            evicted = occupants[table, places[item, table]]
            occupants[table, places[item, table]] = item
            if evicted == ABSENT:
                break
            # The evicted id moves to one of its two other tables, by an irregular coin.
            coin = (places[item, 0] + eviction) * 0x5851F42D4C957F2D >> 40 & 1
            item, table = evicted, (table + 1 + coin) % _TABLES
        else:
            return False
    return True
