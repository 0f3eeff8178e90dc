"""What every kind of model does alike: settle who is who, and check that parts belong together."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from coterie.arrays import Array, Floats
from coterie.crypto.aes import derive_key
from coterie.data.schema import Layout, fold
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.join import find_label_holder, require_aligned
from coterie.learn.rules import replay_for_scoring, validate
from coterie.net.links import Links
from coterie.settings import Settings
from coterie.store.checkpoints import Checkpoints
from coterie.store.parts import PartManifest


class ModelManifest(PartManifest):
    layout: Layout = "vertical"
    label_holder: str  # on a horizontal table, each site is its own
    rules: list[dict[str, Any]]  # what this party's raw rows go through first
    combine: dict[str, str]
    left_out: tuple[str, ...] = ()  # columns whose values sums over sites would have given away

    @property
    def partners(self) -> list[str]:
        """Who else takes part in scoring."""
        others = [party for party in self.parties if party != self.label_holder]
        return others if self.layout == "vertical" else []

    def prepared(self, table: Table) -> Table:
        _require_combined_alike(table, self.combine)
        return replay_for_scoring(table, validate(self.rules))


@dataclass(frozen=True)
class Inputs:
    """One party's rows as the numbers that its part of a model takes."""

    values: Floats  # (columns or terms, rows)
    offset: Floats  # zeros at a partner

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, rows: Array) -> "Inputs":
        return Inputs(self.values[:, rows], self.offset[rows])

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(np.hstack([p.values for p in parts]), np.hstack([p.offset for p in parts]))


class Session(Protocol):
    """A part of a model, set up once on its links to score any number of batches."""

    def warm_up(self) -> None:
        """Pay now for what would slow the first batch. All parties call this; nothing opens."""

    def predict(self, inputs: Inputs) -> Floats | None:
        """All parties call this with the same rows. Only the label holder gets predictions."""


def begin_training(links: Links, table: Table) -> dict[str, Any]:
    """The `new_identity` of a model of a vertical table."""
    holder = find_label_holder(links, table)
    require_aligned(links, table)
    schema = table.schema
    if links.name != holder and (schema.weight or schema.offset or schema.exposure):
        raise CoterieError(
            f"Only the label holder, {holder}, can name a `weight`, `offset` or `exposure`. "
            "Take it out of your table's settings."
        )
    return new_identity(links, table, holder)


def new_identity(links: Links, table: Table, holder: str) -> dict[str, Any]:
    """The fields of a `ModelManifest` for a new model, with an id that no other has."""
    nonces = links.announce("nonce", secrets.token_hex(16), str).values()
    return {
        "model_id": derive_key("model", *(nonce.encode() for nonce in nonces)).hex(),
        "party": links.name,
        "parties": links.parties,
        "layout": table.schema.layout,
        "label_holder": holder,
        "rules": list(table.rules),
        "combine": table.schema.combine,
    }


def checkpoints_for(links: Links, settings: Settings, *tables: Table | None) -> Checkpoints:
    """Those of a training on the same rows, with the same settings and parties."""

    def inputs() -> str:
        digest = hashlib.sha256(json.dumps([links.parties, settings.model_dump_json()]).encode())
        for table in tables:
            digest.update(b"" if table is None else table.digest())
        return digest.hexdigest()

    return Checkpoints(links, inputs)


def begin_scoring(links: Links, manifest: ModelManifest, table: Table) -> Table:
    """The table as the model reads it, once all parties hold the same model and rows."""
    if manifest.layout == "horizontal":
        return manifest.prepared(table)
    links.agree({"step": "predict"})
    require_same_model(links, manifest)
    require_aligned(links, table)
    return manifest.prepared(table)


def require_own_part(manifest: ModelManifest, name: str, parties: list[str]) -> None:
    if (manifest.party, manifest.parties) != (name, parties):
        raise CoterieError(
            f"This is {manifest.party}'s part of a model of {', '.join(manifest.parties)}, but you "
            f"are {name} among {', '.join(parties)}. Load your own part, and keep the "
            "party names that the model was trained with."
        )


def require_same_model(links: Links, manifest: ModelManifest) -> None:
    require_own_part(manifest, links.name, links.parties)
    ids = links.announce("model", manifest.model_id, str)
    if others := [party for party, model_id in ids.items() if model_id != manifest.model_id]:
        raise CoterieError(
            f"{' and '.join(others)} loaded part of a different model. All parts must come from "
            f"one training run; this one has model_id {manifest.model_id} in its manifest.json."
        )


def prepared_like(training: Table, table: Table) -> Table:
    """`table` after the training table's rules, once it is seen to have all the same features."""
    _require_combined_alike(table, training.schema.combine)
    table = replay_for_scoring(table, training.rules)
    for name, kind in training.schema.features.items():
        (table.texts if kind == "text" else table.numbers)(name)
    return table


def _require_combined_alike(table: Table, trained: dict[str, str]) -> None:
    """A sum over a customer's orders is another feature than one order's value."""
    ours = {fold(name): way for name, way in table.schema.combine.items()}
    present = set(map(fold, table.schema.features))
    for name, way in trained.items():
        if fold(name) in present and ours.get(fold(name)) != way:
            raise CoterieError(
                f"In training, {name!r} was the {way} over each id's rows. Give this table the "
                "same `duplicates` and `combine` settings."
            )
