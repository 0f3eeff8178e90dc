"""Weight of evidence and information value of every party's columns, and selection by the latter.

Semi-honest. Each party bins its own columns without labels. The label holder measures its own in
the clear, and each partner's with that partner, through `information`. What opens is the job's
choice:

    by default    each column's IV, to its owner and to the label holder
    open_counts   each bin's count of positives, to its owner, who sends the label holder the IVs
    ChiMerge      at a partner: as open_counts, but for the finer bins that it then merges
"""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from coterie.arrays import Flags, Floats, Ints
from coterie.data.table import Table
from coterie.disclosure import Disclosure, told
from coterie.learn.information import Columns, Labels, plain_information
from coterie.learn.join import ALIGNMENT, find_label_holder, require_aligned
from coterie.learn.rules.binning import Binned, BinSettings, Method, positive_rows
from coterie.learn.rules.fitted import Bins, Drop, Rule
from coterie.learn.rules.replay import stored
from coterie.learn.rules.saved import Evidence, Rules
from coterie.learn.rules.sheet import Sheet
from coterie.net.channel import Channel
from coterie.net.links import Links, in_parallel

Measured = tuple[Bins, Evidence]


class WoeSettings(BinSettings):
    min_bin_size: float = Field(0.02, ge=0)
    min_iv: float = Field(0, ge=0)
    top: int | None = Field(None, ge=1)  # the most columns that each party keeps
    encode: bool = False
    open_counts: bool = False
    partner_method: Method | None = None

    @model_validator(mode="after")
    def _chimerge_needs_counts(self) -> Self:
        if self.partner_method == "chimerge" and not self.open_counts:
            raise ValueError(
                'partner_method = "chimerge" shows partners the label counts of their bins. '
                "To accept that, set open_counts = true"
            )
        return self

    def method_at(self, label_holder: bool) -> Method:
        if label_holder:
            return self.method
        return self.partner_method or ("quantile" if self.method == "chimerge" else self.method)

    @property
    def public_bins(self) -> int:
        """Every column of a partner has this many in the protocol, whatever it really has."""
        return self.first_bins(self.method_at(False)) + 1


def disclosure(settings: WoeSettings, label_holder: bool) -> Disclosure:
    values = "How many columns {} measures, and the information value (IV) of each, without names."
    counts = "For each of {} bins, how many of its rows are positive, and so the label's totals."
    if not settings.open_counts:
        given = "The IV of each of {} columns."
        risk = (
            "IV is a function of the labels, and the partner chooses the bins. A tiny bin, as that "
            "of missing values can be, or many nearly equal columns can give away single rows' "
            "labels. The IV of a column with two or three bins can be solved for its label counts."
        )
    else:
        given = counts
        risk = (
            "A partner knows which rows are in each bin. A bin of one class gives away its rows' "
            "labels, the bin of missing values has no smallest size, and the counts of many "
            "columns together estimate every row's label, or with enough of them, fix it."
        )
    if settings.method_at(False) == "chimerge":
        given += f" ChiMerge opens them for up to {settings.public_bins} fine bins a column."
    # A partner may measure no column, and then nothing about one opens.
    to_partner = ["label counts" if settings.open_counts else "information value"]
    to_holder = partial(told, perhaps=["information value"])
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=(told("To each partner: " + _lower(given.format("its")), perhaps=to_partner),),
            learns=(to_holder(values.format("each partner"), "columns"),),
            hidden=("Your columns, their bins and their IV, and the list of labels itself.",),
            follows=(risk,),
        )
    return ALIGNMENT + Disclosure(
        reveals=(
            to_holder("To the label holder: " + _lower(values.format("your side")), "columns"),
        ),
        learns=(told(given.format("your"), perhaps=to_partner),),
        hidden=("Your column names, values and bins, and which bin any row is in.",),
        follows=(
            risk,
            "The label holder can tell from the IVs how many columns you keep. An IV that is "
            "extreme says that your column nearly follows its label.",
        ),
    )


def woe(
    links: Links, table: Table, settings: WoeSettings, columns: Sequence[str] | None = None
) -> tuple[Table, Rules]:
    links.agree({"step": "woe", **settings.model_dump()})
    holder = find_label_holder(links, table)
    require_aligned(links, table)
    sheet, partner_iv = Sheet(table), {}
    if links.name == holder:
        y = positive_rows(table)
        measured = _measure_own(sheet, columns, y, settings)  # while the partners bin theirs
        found = in_parallel(partial(_serve, y=y, settings=settings), [*links.channels.values()])
        partner_iv = {party: iv.tolist() for party, iv in zip(links.channels, found, strict=True)}
    else:
        binned = _bin(sheet, columns, settings, label_holder=False)
        measured = _measure_with(links.channels[holder], binned, len(table), settings)
    evidence = [found for _, found in measured]
    for rank, column in enumerate(sorted(evidence, key=lambda column: -column.iv)):
        column.kept = column.iv >= settings.min_iv and rank < (settings.top or len(evidence))
    result = _apply(sheet, measured, settings)
    return result, Rules(columns=result.rules, evidence=evidence, partner_iv=partner_iv)


def preview(table: Table, settings: WoeSettings, columns: Sequence[str] | None) -> Table:
    """Raise on any local problem. Returns the table as it would be if every column were kept."""
    sheet, label_holder = Sheet(table), table.schema.label is not None
    if label_holder:
        return _apply(sheet, _measure_own(sheet, columns, positive_rows(table), settings), settings)
    binned = _bin(sheet, columns, settings, label_holder)
    blank = [
        _evidence(b, 0, np.zeros(b.bins.count) if settings.open_counts else None) for b in binned
    ]
    return _apply(sheet, blank, settings)


def _bin(
    sheet: Sheet, columns: Sequence[str] | None, settings: WoeSettings, label_holder: bool
) -> list[Binned]:
    method = settings.method_at(label_holder)
    return [Binned.of(sheet, name, settings, method) for name in sheet.find(columns)]


def _measure_own(
    sheet: Sheet, columns: Sequence[str] | None, y: Flags, settings: WoeSettings
) -> list[Measured]:
    binned = _bin(sheet, columns, settings, label_holder=True)
    return [_from_counts(b, b.positives(y), settings.bins) for b in binned]


def _serve(channel: Channel, y: Flags, settings: WoeSettings) -> Floats:
    """The label holder's side of `_measure_with`."""
    labels = Labels(channel, y, settings.public_bins)
    if not settings.open_counts:
        return labels.open_iv()
    labels.open_counts_to_peer()
    values = np.array(channel.recv_json("information value", list[float]))
    if not np.isfinite(values).all():
        raise channel.refusal("information value")
    return values


def _measure_with(
    channel: Channel, binned: Sequence[Binned], rows: int, settings: WoeSettings
) -> list[Measured]:
    codes = np.array([b.codes for b in binned], np.uint8).reshape(len(binned), rows)
    columns = Columns(channel, codes, settings.public_bins)
    if not settings.open_counts:
        return [_evidence(b, iv) for b, iv in zip(binned, columns.open_iv(), strict=True)]
    measured = [
        _from_counts(b, positives[: b.bins.count], settings.bins)
        for b, positives in zip(binned, columns.open_counts(), strict=True)
    ]
    _open_iv(channel, [found.iv for _, found in measured])
    return measured


def _open_iv(channel: Channel, values: list[float]) -> None:
    # Rounded as the secure one is: further digits would only help to solve for the bins.
    channel.send_json("information value", [round(iv, 6) for iv in values], list[float])


def _from_counts(binned: Binned, positives: Ints, most: int) -> Measured:
    if binned.bins.count > most + 1:  # only ChiMerge starts with more bins than it may keep
        binned, positives = binned.chi_merged(positives, most)
    sizes = binned.sizes()
    (weights,), (iv,) = plain_information(positives[None], sizes[None])
    # A bin with no rows, as that of missing values often is, holds no evidence.
    return _evidence(binned, iv, np.where(sizes, weights, 0), positives)


def _evidence(
    binned: Binned, iv: float, weights: Floats | None = None, positives: Ints | None = None
) -> Measured:
    return binned.bins, Evidence(
        column=binned.bins.column,
        iv=max(iv, 0),
        bins=binned.bins.labels(),
        rows=binned.sizes().tolist(),
        positives=None if positives is None else positives.tolist(),
        woe=None if weights is None else weights.tolist(),
    )


def _apply(sheet: Sheet, measured: Sequence[Measured], settings: WoeSettings) -> Table:
    rules: list[Rule] = [
        bins.model_copy(update={"woe": found.woe})
        for bins, found in measured
        if settings.encode and found.kept and found.woe is not None
    ]
    if dropped := [found.column for _, found in measured if not found.kept]:
        rules.append(Drop(columns=dropped))
    for rule in rules:
        rule.apply(sheet)
    return sheet.finish(stored(rules))


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
