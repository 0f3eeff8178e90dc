"""What every kind of model does alike: settle who is who, and check that parts belong together."""

import secrets
from typing import Annotated, Any

from pydantic import BaseModel, Field

from coterie.crypto.aes import derive_key
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.join import require_aligned
from coterie.learn.rules import replay_for_scoring, validate
from coterie.net.links import Links
from coterie.store.parts import PartManifest


class ModelManifest(PartManifest):
    label_holder: str
    rules: list[dict[str, Any]]  # what this party's raw rows go through first

    @property
    def partners(self) -> list[str]:
        return [party for party in self.parties if party != self.label_holder]

    def prepared(self, table: Table) -> Table:
        return replay_for_scoring(table, validate(self.rules))


class _Role(BaseModel):
    has_label: bool
    nonce: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


def begin_training(links: Links, table: Table) -> dict[str, Any]:
    """The fields of a `ModelManifest` for a new model, with an id that no other has."""
    ours = _Role(has_label=table.schema.label is not None, nonce=secrets.token_hex(16))
    roles = links.announce("role", ours, _Role)
    holders = [party for party, role in roles.items() if role.has_label]
    if len(holders) != 1:
        found = f"{' and '.join(holders)} do" if holders else "none does"
        raise CoterieError(
            f"Exactly one party must name a label to train on, but {found}. "
            "Set `label` in the table of that party alone."
        )
    require_aligned(links, table)
    schema = table.schema
    if not ours.has_label and (schema.weight or schema.offset or schema.exposure):
        raise CoterieError(
            f"Only the label holder, {holders[0]}, can name a `weight`, `offset` or `exposure`. "
            "Take it out of your table's settings."
        )
    return {
        "model_id": derive_key("model", *(role.nonce.encode() for role in roles.values())).hex(),
        "party": links.name,
        "parties": links.parties,
        "label_holder": holders[0],
        "rules": list(table.rules),
    }


def begin_scoring(links: Links, manifest: ModelManifest, table: Table) -> Table:
    """The table as the model reads it, once all parties hold the same model and rows."""
    links.agree({"step": "predict"})
    if (manifest.party, manifest.parties) != (links.name, links.parties):
        raise CoterieError(
            f"This is {manifest.party}'s part of a model of {', '.join(manifest.parties)}, but you "
            f"are {links.name} among {', '.join(links.parties)}. Load your own part, and keep the "
            "party names that the model was trained with."
        )
    ids = links.announce("model", manifest.model_id, str)
    if others := [party for party, model_id in ids.items() if model_id != manifest.model_id]:
        raise CoterieError(
            f"{' and '.join(others)} loaded part of a different model. All parts must come from "
            f"one training run; this one has model_id {manifest.model_id} in its manifest.json."
        )
    require_aligned(links, table)
    return manifest.prepared(table)


def prepared_like(training: Table, table: Table) -> Table:
    """`table` after the training table's rules, once it is seen to have all the same features."""
    table = replay_for_scoring(table, training.rules)
    for name, kind in training.schema.features.items():
        (table.texts if kind == "text" else table.numbers)(name)
    return table
