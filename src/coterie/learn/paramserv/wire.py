"""Models between sites: flat vectors to be summed, and checked arrays to be sent."""

import math

import numpy as np

from coterie.arrays import Floats
from coterie.errors import CoterieError
from coterie.learn.paramserv.model import Array, Model, named, require_within
from coterie.net.channel import Channel
from coterie.net.links import Links

Layout = dict[str, tuple[str, list[int]]]  # each array's type and shape

_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}
_GROWTH = 16  # how many times its values a model may have, once an optimiser has added its state


def layout_of(model: Model) -> Layout:
    layout = {str(key): (a.dtype.name, list(a.shape)) for key, a in named(model).items()}
    if odd := {kind for kind, _ in layout.values()} - _TYPES:
        raise CoterieError(f"Arrays of {odd.pop()} cannot pass between parties. Use real numbers.")
    return layout


def flattened(model: Model) -> Floats:
    """In the order of names, since sites may have built their dicts differently."""
    return np.concatenate([a.ravel() for _, a in sorted(named(model).items())], dtype=np.float64)


def unflattened(flat: Floats, like: Model, whole: bool) -> Model:
    """Arrays of integers become so again only if `whole`."""
    arrays, start = dict(named(like)), 0
    for key, array in sorted(arrays.items()):
        part = flat[start : (start := start + array.size)].reshape(array.shape)
        if array.dtype.kind == "f":
            part = part.astype(array.dtype)
        elif whole:
            part = np.asarray(np.rint(part)).astype(array.dtype)
        arrays[key] = part
    return arrays if isinstance(like, dict) else list(arrays.values())


def send_model(channel: Channel, model: Model) -> None:
    layout = layout_of(model)
    channel.send_json("layout", layout, Layout)
    for array in named(model).values():
        flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
        channel.send("array", flat.view(np.uint8), flat.size)


def recv_model(channel: Channel, like: Model, part: bool = False) -> Model:
    """A model that has all of `like`'s arrays, or with `part`, gradients for some of them."""
    room = _GROWTH * sum(array.size + 1 for array in named(like).values())
    arrays: dict[str, Array] = {}
    for name, (kind, shape) in channel.recv_json("layout", Layout).items():
        room -= math.prod(max(side, 1) for side in shape[:32])
        if kind not in _TYPES or len(shape) > 32 or min(shape, default=0) < 0 or room < 0:
            raise channel.refusal("layout")
        dtype = np.dtype(kind).newbyteorder("<")
        count = math.prod(shape)
        body = channel.recv("array", np.uint8, count * dtype.itemsize, values=count)
        arrays[name] = body.view(dtype).reshape(shape)
    model: Model = arrays if isinstance(like, dict) else list(arrays.values())
    try:
        require_within(*((model, like) if part else (like, model)), "")
    except CoterieError:
        raise channel.refusal("layout") from None
    return model


def model_from(links: Links, source: str, own: Model) -> Model:
    """The model of `source`, at every site."""
    if links.name != source:
        return recv_model(links.channels[source], own)
    for channel in links.channels.values():
        send_model(channel, own)
    return own
