"""Models and gradients: a list, or a dict, of arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.errors import CoterieError

Array = NDArray[Any]
Model = list[Array] | dict[str, Array]


def named(model: Model) -> dict[Any, Array]:
    return model if isinstance(model, dict) else dict(enumerate(model))


def mapped(function: Callable[..., Any], *models: Model) -> Model:
    """`function` of the models' matching arrays."""
    parts = [named(model) for model in models]
    if any(part.keys() != parts[0].keys() for part in parts):
        raise CoterieError("Batches gave differently named arrays. Return the same ones each time.")
    made = {key: np.asarray(function(*(part[key] for part in parts))) for key in parts[0]}
    return made if isinstance(models[0], dict) else list(made.values())


def copied(model: Model) -> Model:
    return mapped(lambda array: array.copy(), model)


def mixed(models: Sequence[Model], weights: Sequence[float]) -> Model:
    """The weighted sum, in new arrays."""

    def mix(*arrays: Array) -> Array:
        if len(arrays) > 1 and len(set(weights)) == 1 and arrays[0].dtype.char in "fd":
            total = arrays[0] + arrays[1]  # the usual case needs no temporary arrays
            for array in arrays[2:]:
                total += array
            total *= weights[0]
            return total
        total = arrays[0] * weights[0]
        for array, weight in zip(arrays[1:], weights[1:], strict=True):
            total += array * weight
        return total

    return mapped(mix, *models)


def averaged(models: Sequence[Model], weights: Sequence[float]) -> Model:
    """As `mixed`, but counters and flags keep their type."""

    def restored(mean: Array, like: Array) -> Array:
        return mean if like.dtype.kind in "fc" else np.rint(mean).astype(like.dtype)

    return mapped(restored, mixed(models, weights), models[0])


def checked(value: Any, what: str) -> Model:
    model: Model = []
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        model = {key: np.asarray(array) for key, array in value.items()}
    elif isinstance(value, list | tuple):
        model = [np.asarray(array) for array in value]
    if not model or any(array.dtype.kind not in "biufc" for array in named(model).values()):
        raise CoterieError(
            f"{what} must be a list of numeric arrays, or a dict of them by name; "
            f"this {type(value).__name__} is not."
        )
    return model


def require_within(part: Model, whole: Model, what: str) -> None:
    """Lists match array for array. A dict may have more, such as an optimiser's state."""
    few, all_ = named(part), named(whole)
    if type(part) is not type(whole) or (isinstance(part, list) and len(few) != len(all_)):
        raise CoterieError(
            f"{what} does not match the model: one is a {type(part).__name__} of {len(few)} "
            f"arrays, the other a {type(whole).__name__} of {len(all_)}. Make them alike."
        )
    for key, array in few.items():
        if key not in all_ or all_[key].shape != array.shape:
            other = f"has the shape {all_[key].shape}" if key in all_ else "is missing"
            raise CoterieError(
                f"{what} does not match the model: array {key!r} has the shape {array.shape} in "
                f"one and {other} in the other. Make them alike."
            )
