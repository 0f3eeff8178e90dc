import pytest
from parties import run_pair

from coterie.errors import PeerError
from coterie.net.channel import MAX_FRAME
from coterie.net.identity import generate
from coterie.net.roster import Roster
from coterie.net.tunnel import Tunnel

IDENTITIES = {name: generate(name) for name in ("hub", "left", "right")}
PINS = {name: identity.certificate for name, identity in IDENTITIES.items()}


def tunnel(channel, name, identity=None):
    identity = identity or IDENTITIES[name]
    roster = Roster(PINS | {name: identity.certificate}, "hub", "localhost:1")
    return Tunnel(channel.pipe, roster, name, identity.key, channel.peer)


@pytest.mark.parametrize("size", [16, 1 << 14, MAX_FRAME])
def test_the_relay_sees_only_ciphertext(size):
    frame, traffic = (b"secret" * size)[:size], {}
    _, received = run_pair(
        lambda peer: tunnel(peer, "left").put(frame),
        lambda peer: tunnel(peer, "right").get(),
        traffic,
    )
    assert received == frame
    assert b"secret" not in b"".join(traffic["left", "right"])


@pytest.mark.parametrize("impostor", ["left", "right"])
def test_an_unpinned_identity_is_refused_at_either_end(impostor):
    def end(name):
        return lambda peer: tunnel(peer, name, generate(name) if name == impostor else None)

    with pytest.raises(PeerError, match=f"{impostor} could not be authenticated"):
        run_pair(end("left"), end("right"))


@pytest.mark.parametrize(
    "damage", [lambda m: m[:-1], lambda m: m + m, lambda m: m[:-1] + bytes([m[-1] ^ 1])]
)
def test_a_damaged_frame_is_refused(damage):
    def left(peer):
        end, put = tunnel(peer, "left"), peer.pipe.put
        peer.pipe.put = lambda message: put(damage(message))
        end.put(b"frame")

    with pytest.raises(PeerError, match="altered"):
        run_pair(left, lambda peer: tunnel(peer, "right").get())
