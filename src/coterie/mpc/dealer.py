"""The dealer: a party with no data, which makes correlated randomness for the others.

Source: Beaver's commodity server (STOC 1997). Semi-honest, and the dealer must collude with nobody:
with it, any one party could unmask everything that the others send. It receives only requests,
which hold a kind and sizes, and from those it learns the shapes of the data and how long training
runs. Each party gets a secret key of its own; one of them, which makes the requests, also gets
corrections.
"""

import os

import numpy as np

from coterie.arrays import Words
from coterie.crypto.aes import Stream
from coterie.mpc.recipes import ADD, PRODUCTS, RECIPES, Formula, Order, operand_shape
from coterie.net.channel import Channel
from coterie.net.links import Links

MAX_COUNT = 1 << 24  # words in a row of one request
MAX_CELLS = 1 << 26  # of one matrix
MAX_HELD = 1 << 32  # cells of all matrices


def deal(links: Links) -> None:
    """Serve requests until the parties `dismiss` us."""
    channel, dealer = links.channels[links.orderer], None
    while True:
        kind, first, second = channel.recv("order", np.uint64, 3, values=0).tolist()
        if kind == Order.END:
            return
        channel.count_opening("order", 1, "from")
        if kind == Order.BEGIN:
            dealer = _Dealer(links, channel)
        elif (
            dealer is None
            or kind not in list(Order)
            or not dealer.serve(Order(kind), first, second)
        ):
            raise channel.refusal("order")


def dismiss(links: Links) -> None:
    """All data parties call this, to end one call of `deal`."""
    if links.dealer is not None and links.name == links.orderer:
        send_order(links.dealer, Order.END)


def send_order(channel: Channel, order: Order, first: int = 0, second: int = 0) -> None:
    channel.send("order", np.array([order, first, second], np.uint64), order is not Order.END)


class _Dealer:
    def __init__(self, links: Links, orderer: Channel) -> None:
        self._orderer = orderer
        self._streams: dict[str, Stream] = {}
        for party, channel in links.channels.items():
            key = os.urandom(16)
            channel.send("dealt key", np.frombuffer(key, np.uint8))
            self._streams[party] = Stream(key)
        self._masks: list[dict[str, Words]] = []  # of each matrix, by owner
        self._cells = 0

    def serve(self, order: Order, first: int, second: int) -> bool:
        """False if the sizes are out of bounds."""
        if order in RECIPES:
            size = second * (first if order is Order.AND_TRIPLES else 1)
            if valid := first <= 64 and max(second, size) <= MAX_COUNT and not second % 64:
                RECIPES[order](self, first, second)
            return valid
        if order is Order.MATRIX:
            return self._mask(first)
        if first >= len(self._masks):
            return False
        masks = self._masks[first]
        if any(second * mask.shape[1] > MAX_CELLS for mask in masks.values()):
            return False
        products = []
        for owner, mask in masks.items():
            shape = operand_shape(order, len(mask), mask.shape[1], second)
            others = [stream for party, stream in self._streams.items() if party != owner]
            products.append(PRODUCTS[order](mask, _total(ADD, others, shape)))
        self._correct(ADD, np.concatenate([product.ravel() for product in products]))
        return True

    def free(self, how: np.ufunc, *shape: int) -> Words:
        return _total(how, list(self._streams.values()), shape)

    def bind(self, how: np.ufunc, formula: Formula, *shape: int) -> Words:
        values = formula()
        self._correct(how, values)
        return values

    def _correct(self, how: np.ufunc, values: Words) -> None:
        others = [stream for party, stream in self._streams.items() if party != self._orderer.peer]
        drawn = _total(how, others, values.shape)
        self._orderer.send("correction", (np.subtract if how is ADD else how)(values, drawn, drawn))

    def _mask(self, rows: int) -> bool:
        widths = self._orderer.recv("widths", np.uint64, len(self._streams)).tolist()
        self._cells += (cells := rows * sum(widths))
        if cells > MAX_CELLS or self._cells > MAX_HELD:
            return False
        owners = zip(self._streams.items(), widths, strict=True)
        self._masks.append({party: s.words(width, rows) for (party, s), width in owners if width})
        return True


def _total(how: np.ufunc, streams: list[Stream], shape: tuple[int, ...]) -> Words:
    total = streams[0].words(*shape)
    for stream in streams[1:]:
        how(total, stream.words(*shape), out=total)
    return total
