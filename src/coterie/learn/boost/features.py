"""One party's own columns, ready for training: candidates, constraints and private samples."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from coterie.arrays import Flags, Floats, Ints
from coterie.crypto.aes import Stream, derive_key
from coterie.crypto.product import MAX_COLUMNS
from coterie.data.schema import find_column, fold
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.binning import Bins, Candidates
from coterie.learn.boost.settings import BoostSettings


class Features:
    def __init__(
        self,
        party: str,
        table: Table,
        validation: Table | None,
        settings: BoostSettings,
        agreed: Sequence[Bins] | None = None,
    ) -> None:
        """Sites that have `agreed` on their bins also sample the same columns."""
        self._settings = settings
        candidates = Candidates.of(table, settings.max_bin, agreed)
        self.matrix, self.splits = candidates.matrix, candidates.splits
        self.validation = None if validation is None else self.splits.read(validation)

        wanted, features = constraints(party, table, settings), list(table.schema.features)
        names = [find_column(column.name, features) for column in self.splits.columns]
        by_column = np.array([wanted.get(name, 0) for name in names], np.int64)
        # Missing against present orders no two values, so that split is always free.
        self.direction: Ints = by_column[self.matrix.feature] * (self.matrix.last > 0)

        # Everyone knows the job's seed, so samples also depend on data that only we know.
        sampling = self.matrix.codes.size and min(settings.subsample, settings.colsample_bytree) < 1
        digest = hashlib.sha256(self.matrix.codes.data if sampling else b"")
        digest.update(self.splits.high.tobytes())
        if table.schema.label is not None and settings.subsample < 1:
            digest.update(table.texts(table.schema.label).str.join(",").item().encode())
        self._secrets = {"rows": digest.digest(), "columns": b"" if agreed else digest.digest()}

    def require_few_candidates(self) -> None:
        if len(self.matrix) > MAX_COLUMNS:
            raise CoterieError(
                f"These columns make {len(self.matrix):,} candidate splits, and the limit is "
                f"{MAX_COLUMNS:,}. Lower max_bin, or drop columns."
            )

    def permitted(self, tree: int) -> Flags:
        """(2, candidates): whether each may be used if its left leaf is the higher, and if not."""
        if self._settings.colsample_bytree == 1:
            return by_direction(self.direction)
        count = len(self.splits.columns)
        sampled = np.zeros(count, np.bool_)
        kept = max(int(self._settings.colsample_bytree * count), 1)
        sampled[self._stream("columns", tree).permutation(count)[:kept]] = True
        permitted: Flags = by_direction(self.direction) & sampled[self.matrix.feature]
        return permitted

    def sampled_rows(self, tree: int) -> Floats | float:
        if (share := self._settings.subsample) == 1:
            return 1.0
        return (self._stream("rows", tree).words(self.matrix.rows) < share * 2.0**64).astype(float)

    def _stream(self, what: str, tree: int) -> Stream:
        return Stream(derive_key(f"sample {what}", self._settings.seed, self._secrets[what], tree))


def by_direction(direction: Ints) -> Flags:
    return np.array([direction <= 0, direction >= 0])


def constraints(party: str, table: Table, settings: BoostSettings) -> Mapping[str, int]:
    """The directions that apply to this party's columns."""
    features, key = table.schema.features, "monotone_constraints"
    own = settings.monotone_constraints.get(party)
    named = {
        name: settings.monotone_constraints[name] for name in held_constraints(table, settings)
    }
    found = {}
    for name, direction in (named | (own if isinstance(own, dict) else {})).items():
        # A rule may have dropped the column, as selection by IV does, and then it does not matter.
        column = find_column(name, [*features, *_dropped(table)], key)
        if direction and features.get(column) == "text":
            raise CoterieError(f"{column!r} is text, which has no order. Take it out of `{key}`.")
        if direction and any(r.get("column") == column and "woe" in r for r in table.rules):
            raise CoterieError(
                f"{column!r} is WOE-encoded, which loses its order, so a constraint would not hold "
                f"on its values. Leave it out of the woe step's `columns`, or out of `{key}`."
            )
        assert not isinstance(direction, dict)
        found[column] = direction
    return found


def held_constraints(table: Table, settings: BoostSettings) -> list[str]:
    """Those of the columns named for all parties that this one has."""
    ours = set(map(fold, [*table.schema.features, *_dropped(table)]))
    return [name for name in settings.seen_by(None).monotone_constraints if fold(name) in ours]


def _dropped(table: Table) -> list[str]:
    return [name for rule in table.rules if rule["rule"] == "drop" for name in rule["columns"]]
