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

from math import comb

import numpy as np
import polars as pl

from coterie.arrays import Array, Bytes, Flags, Ints, Words, ceil_div, spans
from coterie.crypto.aes import Permutation, Stream, derive_key, hash_blocks, joint_seed
from coterie.crypto.extension import RowReceiver, RowSender
from coterie.data.ids import IdBytes, ties
from coterie.errors import CoterieError
from coterie.net.channel import Channel
from coterie.progress import track

ABSENT = -1
_END = "\x01"  # follows each id, so that the zeros after it cannot be taken for its own
_TABLES = 3
_PARTS = 4  # blocks in a code word
_BINS_AT_ONCE = 1 << 16
_IDS_AT_ONCE = 1 << 13  # their code words stay in the cache
_TAGS_AT_ONCE = 1 << 18
_MAX_EVICTIONS = 10_000


class _Hashes:
    """The public functions of one run."""

    def __init__(self, channel: Channel, asked: int, offered: int) -> None:
        self._seed = joint_seed(channel)
        self.bins = int(1.27 * asked / _TABLES) + 128  # in each table
        # The added 64th leaves room for the much rarer clash of two ids' digests.
        self.tag_bytes = max(ceil_div(40 + (asked * offered * 65 // 64).bit_length(), 8), 8)
        self.width = _code_width(_TABLES * offered)
        self.chunks = [
            (t, part) for t in range(_TABLES) for part in spans(self.bins, _BINS_AT_ONCE)
        ]
        self._coders = [
            [Permutation(derive_key("psi code", self._seed, t, part)) for part in range(_PARTS)]
            for t in range(_TABLES)
        ]

    def digests(self, ids: pl.Series) -> Words:
        digests, key = np.empty((len(ids), 2), np.uint64), derive_key("psi id", self._seed)
        for part in spans(len(ids), _BINS_AT_ONCE):
            text = IdBytes(ids[part] + _END)
            blocks = (text.lengths + 15) >> 4
            for count in np.flatnonzero(np.bincount(blocks)):
                rows = np.flatnonzero(blocks == count)
                padded = np.stack([text.block(16 * block, rows) for block in range(count)])
                _as_items(digests[part])[rows] = _as_items(hash_blocks(key, padded))
        return digests

    def places(self, digests: Words, table: int) -> Array:
        draw = Permutation(derive_key("psi bin", self._seed, table))
        places = np.empty(len(digests), np.int32)
        for part in spans(len(digests), _BINS_AT_ONCE):
            places[part] = draw(digests[part])[:, 0] % np.uint64(self.bins)
        return places

    def codes(self, digests: Words, table: int) -> Words:
        return np.stack([coder(digests) for coder in self._coders[table]])

    def tags(self, rows: Words, table: int, bins: slice) -> Words:
        return hash_blocks(derive_key("psi tag", self._seed, table, bins.start), rows)


def ask(channel: Channel, ids: pl.Series, offered: int) -> Ints:
    """For each id, its place in the answerer's secret order, or ABSENT."""
    hashes = _Hashes(channel, len(ids), offered)
    extension = RowReceiver(channel, _PARTS, hashes.width)
    digests = hashes.digests(ids)
    occupants = _cuckoo([hashes.places(digests, t) for t in range(_TABLES)], hashes.bins)

    channel.count_opening("matches", len(ids), "from")
    tags, found = np.empty((hashes.bins, 2), np.uint64), np.full(len(ids), ABSENT)
    for table, bins in track(hashes.chunks, "matching ids"):
        # An empty bin repeats the last id; the answerer cannot tell.
        codes = hashes.codes(digests.take(occupants[table, bins], axis=0), table)
        tags[bins] = hashes.tags(extension.rows(codes), table, bins)
        if bins.stop == hashes.bins:
            used = np.flatnonzero(occupants[table] != ABSENT)
            ours, theirs = _match(channel, _cut(tags.take(used, 0), hashes.tag_bytes), offered)
            found[occupants[table, used[ours]]] = theirs
    return found


def answer(channel: Channel, ids: pl.Series, asked: int) -> Ints:
    """Returns the secret order in which `ids` were offered."""
    hashes = _Hashes(channel, asked, len(ids))
    secret = Stream.secret().words(_PARTS, 2)
    secret.reshape(-1).view(np.uint8)[hashes.width // 8 :] = 0
    extension = RowSender(channel, secret, hashes.width)
    order = _secret_order(len(ids))
    digests = hashes.digests(ids).take(order, axis=0)

    channel.count_opening("matches", asked, "to")
    tags = np.empty((len(ids), 2), np.uint64)
    secrets = np.repeat(secret[:, None], _IDS_AT_ONCE, axis=1)
    for table, bins in track(hashes.chunks, "matching ids"):
        if bins.start == 0:
            places = hashes.places(digests, table)
            chunk = (places // _BINS_AT_ONCE).astype(np.uint16)
            ends = np.cumsum(np.bincount(chunk, minlength=len(hashes.chunks) // _TABLES))
            members = iter(np.split(np.argsort(chunk, kind="stable"), ends))
        keys, in_chunk = extension.rows(bins.stop - bins.start), next(members)
        keys = np.ascontiguousarray(keys)  # or each `take` would copy it
        for part in spans(len(in_chunk), _IDS_AT_ONCE):
            these = in_chunk[part]
            rows = hashes.codes(digests.take(these, axis=0), table)
            rows &= secrets[:, : len(these)]
            rows ^= keys.take(places[these] - bins.start, axis=1)
            _as_items(tags)[these] = _as_items(hashes.tags(rows, table, bins))
        if bins.stop == hashes.bins:
            for part in spans(len(ids), _TAGS_AT_ONCE):
                channel.send("psi tags", _cut(tags[part], hashes.tag_bytes))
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


def _code_width(tags: int) -> int:
    """The bits of a code word, by the paper's rule: except with probability 2^-40, the word of
    each tag differs in 128 places from the one that the asker has in that bin."""
    widths = range(384, 128 * _PARTS + 1, 8)
    return next(w for w in widths if tags * sum(comb(w, d) for d in range(128)) < 2 ** (w - 40))


def _as_items(blocks: Words) -> Array:
    """Blocks as single elements, which NumPy moves much faster than rows."""
    return blocks.view(np.complex128)[:, 0]


def _cut(tags: Words, size: int) -> Bytes:
    """Each tag's first `size` bytes."""
    return np.ndarray(len(tags), f"V{size}", tags, strides=16).copy()[:, None].view(np.uint8)


def _secret_order(count: int) -> Ints:
    """A uniform permutation. Sorting draws that end in their own index is faster than `argsort`."""
    stream, bits = Stream.secret(), np.uint64(count.bit_length())
    draws = stream.words(count) << bits | np.arange(count, dtype=np.uint64)
    draws.sort()
    order = (draws & ((np.uint64(1) << bits) - np.uint64(1))).view(np.int64)
    tied = ties(draws >> bits)
    order[tied] = order[tied][stream.permutation(len(tied))]  # ties kept the order of the file
    return order


def _match(channel: Channel, ours: Bytes, offered: int) -> tuple[Array, Array]:
    """Receive one table's tags. Returns the places, among ours and theirs, of those in both."""

    def word(tags: Bytes, start: int) -> Words:
        return tags[:, start:][:, :8].view(np.uint64)[:, 0]

    def frame(tags: Bytes, at: Ints) -> pl.DataFrame:
        return pl.DataFrame({"head": word(tags, 0)[at], "tail": word(tags, -8)[at], "at": at})

    # A sieve drops most of their tags as they come.
    bits = len(ours).bit_length() + 4
    sieve, shift = np.zeros(1 << bits, np.bool_), np.uint64(64 - bits)
    sieve[(word(ours, 0) >> shift).view(np.int64)] = True
    likely = []
    for part in spans(offered, _TAGS_AT_ONCE):
        theirs = channel.recv("psi tags", np.uint8, part.stop - part.start, ours.shape[1])
        passed = np.flatnonzero(sieve.take((word(theirs, 0) >> shift).view(np.int64)))
        likely.append(frame(theirs, passed).with_columns(pl.col("at") + part.start))
    both = frame(ours, np.arange(len(ours))).join(pl.concat(likely), on="head")
    both = both.filter(pl.col("tail") == pl.col("tail_right"))
    return both["at"].to_numpy(), both["at_right"].to_numpy()


def _cuckoo(places: list[Array], bins: int) -> Array:
    """(tables, bins): the id in each bin, or ABSENT. All the ids without a bin move at once."""
    occupants = np.full((_TABLES, bins), ABSENT, np.int32)
    waiting, table = np.arange(len(places[0]), dtype=np.int32), 0
    for coin in np.random.default_rng(0).integers(1, _TABLES, _MAX_EVICTIONS):
        for homes, own in zip(occupants, places, strict=True):
            wanted = own.take(waiting)
            free = np.flatnonzero(homes.take(wanted) == ABSENT)
            homes[wanted.take(free)] = waiting.take(free)
            waiting = waiting.compress(homes.take(wanted) != waiting)
        if not len(waiting):
            return occupants
        table = (table + coin) % _TABLES
        homes, wanted = occupants[table], places[table].take(waiting)
        evicted = homes.take(wanted)
        homes[wanted] = waiting
        waiting = np.where(homes.take(wanted) == waiting, evicted, waiting)
    raise CoterieError("The ids did not fit the join's hash tables, by rare chance. Run again.")
