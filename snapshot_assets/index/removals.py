"""The logs of deleted and merged IDs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, Mask, among, distinct, firsts, joined, sort_pairs
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import LETTERS, OPENALEX
from snapshot_assets.index.keys import FIRST_TEXT_KEY, NO_KEY, flags, id_keys

_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Removals:
    deleted: Ints
    """Sorted, as `merged` is."""
    merged: Ints
    survivors: Ints
    """For each of `merged`, the end of its chain."""

    def gone(self, keys: Ints) -> Mask:
        return among(keys, self.deleted) | among(keys, self.merged)


def read_removals(logs: Sequence[Path], dataset: str) -> Removals:
    """Logs sort by date, and where they disagree about an ID, the last word stands.

    They have tens of millions of rows, so few whole copies are held at once.
    """
    deletions = [path for path in logs if path.name.startswith("deleted_ids")]
    old, new = _columns([path for path in logs if path not in deletions], dataset, ["id", "merge_into_id"])
    old, logged = _last_words(old, new)
    new = new[logged]
    chained = _in_chains(old, new)
    new[chained] = _chain_ends(old[chained], new[chained], logged[chained])
    moved = old != new
    (deleted,) = _columns(deletions, dataset, [f"{dataset.removesuffix('s')}_id"])
    deleted.sort()
    return Removals(deleted, old[moved], new[moved])


def _columns(logs: Sequence[Path], dataset: str, wanted: list[str]) -> list[Ints]:
    columns = [bytearray() for _ in wanted]  # which grow in place
    for path in logs:
        for batch in _read(path, dataset, wanted):
            for column, keys in zip(columns, batch, strict=True):
                column += keys.data
    return [np.frombuffer(column, np.int64) for column in columns]


def _read(path: Path, dataset: str, wanted: list[str]) -> Iterator[list[Ints]]:
    from pyarrow import csv

    remedy = "Fetch it again with `snapshot-assets download`, or mend it."
    try:
        with csv.open_csv(path) as reader:
            names = {name.strip().lower(): name for name in reader.schema.names}
        if missing := [name for name in wanted if name not in names]:
            raise InputError(f"{path} has no column {missing[0]}, only {', '.join(names)[:200]!r}. {remedy}")
        types = {names[name]: pa.string() for name in wanted}
        options = csv.ConvertOptions(
            include_columns=list(types), column_types=types, strings_can_be_null=True, null_values=[""]
        )
        with csv.open_csv(path, convert_options=options) as reader:
            for batch in reader:
                columns = [_keys(column, dataset, path) for column in batch.columns]
                whole = np.logical_and.reduce([keys != NO_KEY for keys in columns])
                yield [keys[whole] for keys in columns]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if "Empty CSV file" not in str(error):
            raise InputError(f"{path} cannot be read: {error}. {remedy}") from None


def _keys(texts: pa.Array, dataset: str, path: Path) -> Ints:
    texts = pc.ascii_trim_whitespace(texts)
    if letter := LETTERS.get(dataset):
        for short, lead in ((pc.starts_with(texts, letter), ""), (pc.ascii_is_decimal(texts), letter)):
            if flags(short).any():
                texts = pc.if_else(short, pc.binary_replace_slice(texts, 0, 0, OPENALEX + lead), texts)
    keys = id_keys(texts, dataset)
    if letter and len(foreign := np.flatnonzero((keys >= FIRST_TEXT_KEY) & (keys != NO_KEY))):
        raise InputError(
            f"{path} lists {texts[foreign[0]].as_py()[:80]!r}, which is no ID of {dataset}. Mend that line."
        )
    return keys


def _last_words(old: Ints, new: Ints) -> tuple[Ints, Ints]:
    """The IDs that are merged into another, sorted, and the last row that says so for each."""
    merged, rows = sort_pairs(old, np.arange(len(old)))
    if not (moved := (old != new)[rows]).all():
        merged = merged[moved]
        rows = rows[moved]
    last = np.roll(firsts(merged), -1)
    merged = merged[last]
    return merged, rows[last]


def _in_chains(old: Ints, new: Ints) -> Ints:
    """The merges whose target was merged again, and those of such targets."""
    found = []
    for start in range(0, len(new), _AT_ONCE):
        targets = new[start : start + _AT_ONCE]
        targets, rows = sort_pairs(targets, np.arange(len(targets)))  # sorted, they are found far sooner
        goes_on = among(targets, old)
        found += [rows[goes_on] + start, old.searchsorted(targets[goes_on])]
    return distinct(joined(found))


def _chain_ends(old: Ints, new: Ints, logged: Ints) -> Ints:
    """In a circle of merges, the target of the one that was `logged` last survives, and is its own end."""
    # Each merge points at the next of its chain, and the last at itself. Each pass doubles the distance.
    goes_on = among(new, old) & (new != old)
    step = np.where(goes_on, old.searchsorted(new), np.arange(len(old)))
    end, latest = step, logged
    for _ in range(int(np.count_nonzero(goes_on)).bit_length() + 1):
        if not goes_on[end].any():
            return new[end]
        end, latest = end[end], np.maximum(latest, latest[end])
    in_circle = distinct(end[goes_on[end]])
    surviving = step[in_circle[logged[in_circle] == latest[in_circle]]]
    new[surviving] = old[surviving]
    return _chain_ends(old, new, logged)
