"""Agree on a batch's rows, and score them as `predict` would.

The label holder opens the ids to every partner. Each says of each id whether it has it and its caps
allow it, and the label holder tells them which ids all have accepted. Only those are scored:
made-up values for a missing row would let the label holder probe the model past the caps. An empty
batch shows that everyone is still there. Semi-honest; `disclosure` has who learns what.
"""

from collections.abc import Sequence

import numpy as np

from coterie.app.serving.caps import Ledger, Verdict
from coterie.app.serving.holdings import Holdings, Id
from coterie.arrays import Flags
from coterie.learn.models import Session, require_same_model
from coterie.net.channel import Channel
from coterie.net.links import Links

MAX_ROWS = 1_000  # in one batch
MAX_ID_LENGTH = 256  # characters, in all columns together; a full batch then fits in one message
_IDS = list[Id]


def begin(links: Links, holdings: Holdings) -> Session:
    if links.channels:
        links.agree({"the number of id columns": len(holdings.schema.ids)})
        require_same_model(links, holdings.model.manifest_)
    session = holdings.model.session(links)
    session.warm_up()
    return session


def open_ids(links: Links, ids: Sequence[Id]) -> dict[str, list[Verdict]]:
    """The label holder's question, and each partner's answer."""
    for channel in links.channels.values():
        channel.send_count("batch size", len(ids))
        if ids:
            channel.send_json("ids", list(ids), _IDS)
    verdicts = {}
    for partner, channel in links.channels.items():
        codes = channel.recv("verdicts", np.uint8, len(ids))
        if codes.max(initial=0) > max(Verdict):
            raise channel.refusal("verdicts")
        verdicts[partner] = list(map(Verdict, codes.tolist()))
    return verdicts


def open_accepted(links: Links, accepted: Flags) -> None:
    """A lone partner knows already."""
    if len(links.channels) > 1:
        for channel in links.channels.values():
            channel.send("accepted", accepted.astype(np.uint8))


def open_verdicts(channel: Channel, verdicts: Sequence[Verdict]) -> None:
    channel.send("verdicts", np.array(verdicts, np.uint8))


def answer(links: Links, holdings: Holdings, session: Session, ledger: Ledger) -> None:
    """A partner's side of one batch."""
    channel = links.channels[holdings.model.manifest_.label_holder]
    size = channel.recv_count("batch size", MAX_ROWS)
    ids: list[Id] = channel.recv_json("ids", _IDS) if size else []
    if len(ids) != size:
        raise channel.refusal("ids")
    open_verdicts(channel, verdicts := ledger.admit(ids, holdings.rows))
    accepted = found = np.array(verdicts, np.uint8) == Verdict.FOUND
    if len(links.channels) > 1:
        accepted = channel.recv("accepted", np.uint8, len(ids)) != 0
        if (accepted & ~found).any():
            raise channel.refusal("accepted")
    if rows := [holdings.rows[ids[place]] for place in np.flatnonzero(accepted)]:
        session.predict(holdings.inputs.take(np.array(rows)))
