"""Choose the supply of randomness for a job."""

from coterie.errors import CoterieError
from coterie.mpc.dealt import DealtSupply
from coterie.mpc.fixed import Engine
from coterie.mpc.pair import PairSupply
from coterie.net.links import Links


def engine_for(links: Links) -> Engine:
    require_supply(len(links.parties), links.dealer is not None)
    if links.dealer is not None:
        return Engine(DealtSupply(links))
    (channel,) = links.channels.values()
    return Engine(PairSupply(channel, first=links.name == links.parties[0]))


def require_supply(parties: int, has_dealer: bool) -> None:
    if parties < 2:
        raise CoterieError("Computing on shares takes at least two parties with data.")
    if parties > 2 and not has_dealer:
        raise CoterieError(
            f"Computing on shares among {parties} parties needs a dealer. Add a party that holds "
            'no data, with role = "dealer".'
        )
