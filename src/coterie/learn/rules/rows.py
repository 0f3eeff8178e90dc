"""Rules that drop rows, alike at every party. Semi-honest; the only openings are row masks.

filter   The mask goes from party to party, the label holder last, and each clears its own rejects.
         So a party sees only which rows passed all before it, and then which passed everybody.
sample   A public seed decides, so nothing opens. By label, the label holder draws in secret and
         opens the result: with a public draw, a row kept against it would show its class.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, field_validator, model_validator

from coterie.arrays import Flags, ceil_div
from coterie.crypto.aes import Stream, derive_key
from coterie.data import labels
from coterie.data.schema import Kind, fold
from coterie.data.table import Table
from coterie.disclosure import Disclosure, told
from coterie.errors import CoterieError, suggestion
from coterie.learn.join import ALIGNMENT, find_label_holder, require_aligned, who_has_a_label
from coterie.learn.rules.sheet import Sheet
from coterie.net.channel import Channel
from coterie.net.links import Links
from coterie.settings import Settings


class RowRule(Settings):
    by_label: bool = False

    @abstractmethod
    def terms(self) -> dict[str, Any]:
        """What all parties must agree on."""

    @abstractmethod
    def disclosure(self, label_holder: bool) -> Disclosure: ...

    @abstractmethod
    def preview(self, table: Table) -> Table:
        """Raise on any local problem. Returns the rows that may yet be kept."""

    @abstractmethod
    def _agreed_rows(self, links: Links, table: Table) -> Flags: ...

    def run(self, links: Links, table: Table) -> Table:
        links.agree(self.terms())
        require_aligned(links, table)
        return _take(table, self._agreed_rows(links, table))


class FilterSettings(Settings):
    by_label: bool = False  # lets the label holder's condition read the label


class Filter(RowRule):
    rule: Literal["filter"] = "filter"
    where: str | None = None
    columns: dict[str, Kind] = Field(default_factory=dict)

    @classmethod
    def fit(cls, table: Table, where: str | None, settings: FilterSettings) -> Self:
        columns = {} if where is None else Sheet(table).kinds_in(where)
        return cls(where=where, columns=columns, by_label=settings.by_label)

    def terms(self) -> dict[str, Any]:
        return {"step": self.rule, "by_label": self.by_label}

    def disclosure(self, label_holder: bool) -> Disclosure:
        statement = ALIGNMENT + Disclosure(
            reveals=(
                told(
                    "Which rows fail your condition, of those that passed the parties before.",
                    "rows",
                ),
            ),
            learns=(
                told(
                    "Which rows passed the parties before you, and which passed all. Parties go by "
                    "name, with the label holder last.",
                    "rows",
                ),
            ),
            hidden=("Your condition, and its answer on rows that an earlier party dropped.",),
            follows=(
                "A party that can guess another's condition learns that fact about each row that "
                "it was asked of, whether kept or dropped.",
            ),
        )
        risk = (
            "The condition may read the label, so being kept or dropped can tell a partner a "
            "row's label outright."
        )
        return statement + _about_labels(label_holder, risk) if self.by_label else statement

    def preview(self, table: Table) -> Table:
        return _take(table, self._own_rows(table))

    def _own_rows(self, table: Table) -> Flags:
        if self.where is None:
            return np.ones(len(table), np.bool_)
        if table.schema.label in self.columns and not self.by_label:
            raise CoterieError(
                f"The condition reads the label {table.schema.label!r}, and the others would see "
                "which rows it drops. To accept that, all parties set by_label = true in the step."
            )
        passed = Sheet(table).evaluate(self.where, self.columns)
        if passed.dtype != pl.Boolean:
            raise CoterieError(f"{self.where!r} is no condition. Write one such as 'age >= 18'.")
        return passed.fill_null(False).to_numpy()

    def _agreed_rows(self, links: Links, table: Table) -> Flags:
        rows = self._own_rows(table)
        holds = who_has_a_label(links, table)
        order = sorted(links.parties, key=holds.__getitem__)
        turn = order.index(links.name)
        if turn:
            rows = rows & _learn_rows(links.channels[order[turn - 1]], np.ones_like(rows))
        if links.name != order[-1]:
            open_rows(links.channels[order[turn + 1]], rows)
        return _spread(links, order[-1], rows)


class SampleSettings(Settings):
    share: float | None = Field(None, gt=0, le=1)
    rows: int | None = Field(None, gt=0)
    by_label: bool = False
    seed: int = 0

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.by_label and self.rows:
            raise ValueError("by_label takes `share`, or the label holder's `shares`, not `rows`")
        if not self.by_label and (self.share is None) == (self.rows is None):
            raise ValueError("give either `share` or `rows`")
        return self


class ClassShares(Settings):
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)

    @field_validator("shares", mode="before")
    @classmethod
    def _classes_are_text(cls, shares: object) -> object:
        return {str(k): v for k, v in shares.items()} if isinstance(shares, Mapping) else shares


class Sample(SampleSettings, ClassShares, RowRule):
    rule: Literal["sample"] = "sample"

    def terms(self) -> dict[str, Any]:
        return {"step": self.rule, **self.model_dump(include=set(SampleSettings.model_fields))}

    def disclosure(self, label_holder: bool) -> Disclosure:
        if not self.by_label:
            hidden = "Your ids and columns: the job's seed alone decides which rows stay."
            return ALIGNMENT + Disclosure(hidden=(hidden,))
        risk = (
            "If one class is kept whole, every dropped row is known to be of another, and a kept "
            "row is likelier to be of that class."
        )
        return ALIGNMENT + _about_labels(label_holder, risk)

    def preview(self, table: Table) -> Table:
        if self.shares and not self.by_label:
            raise CoterieError(
                "`shares` samples by label, and the others would see which rows that drops. "
                "To accept that, all parties set by_label = true in the step."
            )
        if self.shares or (self.by_label and table.schema.label is not None):
            self._class_shares(table)
        return table

    def _class_shares(self, table: Table) -> dict[str, float]:
        if (classes := labels.classes(table)) is None:
            raise CoterieError("The label is continuous, so it has no classes to sample by.")
        if not self.shares and self.share is None:
            raise CoterieError("Give the step a `share`, or your own `shares` by class.")
        given = {fold(name): share for name, share in self.shares.items()}
        for name in given.keys() - map(fold, classes):
            raise CoterieError(f"The label has no class {name!r}. {suggestion(name, classes)}")
        return {name: given.get(fold(name), self.share or 1) for name in classes}

    def _agreed_rows(self, links: Links, table: Table) -> Flags:
        self.preview(table)
        rows = np.zeros(len(table), np.bool_)
        if not self.by_label:
            count = self.rows or round((self.share or 1) * len(table))
            rows[Stream(derive_key("sample", self.seed)).permutation(len(table))[:count]] = True
            return rows
        if (holder := find_label_holder(links, table)) != links.name:
            return _spread(links, holder, ~rows)
        shares = self._class_shares(table)
        found = labels.class_indices(table, list(shares))
        for index, share in enumerate([self.share or 1, *shares.values()], -1):  # -1: no label
            members = np.flatnonzero(found == index)
            drawn = Stream.secret().permutation(len(members))[: round(share * len(members))]
            rows[members[drawn]] = True
        return _spread(links, holder, rows)


def open_rows(channel: Channel, rows: Flags) -> None:
    channel.send("rows", np.packbits(rows), len(rows))


def _learn_rows(channel: Channel, possible: Flags) -> Flags:
    packed = channel.recv("rows", np.uint8, ceil_div(len(possible), 8), values=len(possible))
    rows = np.unpackbits(packed, count=len(possible)).astype(np.bool_)
    if (rows & ~possible).any():
        raise channel.refusal("rows")
    return rows


def _spread(links: Links, decider: str, rows: Flags) -> Flags:
    """The decider's rows, at every party. They must lie within each party's own."""
    if links.name != decider:
        return _learn_rows(links.channels[decider], rows)
    for channel in links.channels.values():
        open_rows(channel, rows)
    return rows


def _take(table: Table, rows: Flags) -> Table:
    if not rows.any():
        raise CoterieError(
            f"None of the {len(table):,} rows is left. Loosen the conditions, or sample more."
        )
    return table.take(np.flatnonzero(rows))


def _about_labels(label_holder: bool, risk: str) -> Disclosure:
    if label_holder:
        return Disclosure(
            reveals=(told("Which rows you keep, chosen by label.", "rows"),), follows=(risk,)
        )
    return Disclosure(
        learns=(told("Which rows the label holder keeps by label.", "rows"),), follows=(risk,)
    )
