"""How far training has come, and its checkpoint: one safetensors file with JSON in its header."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from coterie.data.output import write_atomically
from coterie.errors import CoterieError
from coterie.learn.paramserv.model import Model, named, require_within

_KEY, _VERSION = "coterie.paramserv", 2


@dataclass
class Epoch:
    """One line of the history. Times are in seconds."""

    epoch: int  # from 1
    seconds: float = 0.0  # on the clock, without validation and the checkpoint
    setup: float = 0.0  # before a call's first epoch: dividing rows and starting workers
    compute: float = 0.0  # reading batches and in the user's functions: the workers' mean
    waiting: float = 0.0  # the rest of `seconds`
    rows: int = 0
    updates: int = 0
    discarded: int = 0  # late pushes under sbp, or rounds that a site's loss cut short
    metrics: dict[str, float] = field(default_factory=dict)
    improved: bool = False  # with `patience`, whether the loss was the lowest yet
    sites: list[str] = field(default_factory=list)  # across parties, those left at the epoch's end
    epsilon: float | None = None  # with `noise`, all that has been spent so far


@dataclass
class Pact:
    """What the sites of one run hold in common, besides the model."""

    sites: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # opened once, and never again
    reduced: bool = False  # whether a site has been lost since
    group: int = 0  # the next round of an epoch that is under way
    charged: int = 0  # noisy sums that may have been opened, including those since undone


@dataclass
class State:
    model: Model
    pushes: list[int]  # under asp, how many of each worker's are in the model
    history: list[Epoch] = field(default_factory=list)
    best: Model | None = None  # with `patience`, the model of the lowest loss
    pact: Pact = field(default_factory=Pact)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]  # what must stay the same for training to go on

    def save(self, state: State) -> None:
        models = {"model": named(state.model), "best": named(state.best or [])}
        header = {
            "version": _VERSION,
            "run": self.run,
            "names": {role: list(model) for role, model in models.items()},
            "pushes": state.pushes,
            "pact": asdict(state.pact),
            "history": [asdict(epoch) for epoch in state.history],
        }
        arrays = {
            f"{role}/{key}": array if array.flags.c_contiguous else array.copy()
            for role, model in models.items()
            for key, array in model.items()
        }
        write_atomically(self.path, save(arrays, {_KEY: json.dumps(header)}), private=True)

    def resumed(self, fresh: State, resume: bool, epochs: int) -> State:
        if not self.path.exists():
            return fresh
        if not resume:
            raise CoterieError(
                f"{self.path} exists. Give resume=True to go on, or name another file."
            )
        state = self.load(fresh.model)
        if (done := len(state.history)) > epochs:
            raise CoterieError(f"{self.path} is already at epoch {done}. Ask for at least as many.")
        return state

    def load(self, like: Model) -> State:
        try:
            with safe_open(self.path, "numpy") as file:
                header = json.loads(file.metadata()[_KEY])
                self._require_same_run(header)
                model, best = (_read(file, r, header["names"][r]) for r in ("model", "best"))
            history = [Epoch(**epoch) for epoch in header["history"]]
            state = State(model, header["pushes"], history, best or None, Pact(**header["pact"]))
        except (OSError, SafetensorError, LookupError, TypeError, ValueError):
            raise CoterieError(
                f"{self.path} is not a readable checkpoint. Name another file, or remove it."
            ) from None
        require_within(like, state.model, f"The checkpoint {self.path}")
        return state

    def _require_same_run(self, header: dict[str, Any]) -> None:
        if header["version"] != _VERSION:
            raise CoterieError(f"{self.path} is from another version of Coterie. Use that one.")
        for key, value in self.run.items():
            if header["run"][key] != value:
                raise CoterieError(
                    f"{self.path} was saved with {key} = {header['run'][key]!r}, not {value!r}. "
                    "Resume with the same, or name another file."
                )


def _read(file: Any, role: str, names: list[Any]) -> Model:
    arrays = {name: file.get_tensor(f"{role}/{name}") for name in names}
    return list(arrays.values()) if 0 in arrays else arrays
