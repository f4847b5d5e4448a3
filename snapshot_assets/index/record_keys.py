"""Reads what the index needs of a Parquet file's records, and turns their text into keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, firsts, ints, joined, sort_pairs
from snapshot_assets.core.column_sets import INDEXED
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.core.titles import title_stems
from snapshot_assets.index.catalog import TRAITS, Table
from snapshot_assets.index.external_ids import FIELDS, external_keys
from snapshot_assets.index.keys import (
    FIRST_TEXT_KEY,
    NO_KEY,
    doi_keys,
    flags,
    id_keys,
    pmid_keys,
    stem_keys,
)

BATCH_ROWS = 32_768
BATCH_BYTES = 16 << 20
"""Shards end with a batch, and verification cuts them again, so these two are part of the format."""
_EPOCH = 1 << 62
_LATER_FIELDS = ("is_pulled", "locations.doi")
"""A root that was converted before OpenAlex had these keeps them in `_extra`."""
_IN_EXTRA = re.compile(r"/is_pulled|/locations/\d+/doi")


class UnreadableError(Exception):
    """A verified Parquet file is not what its receipt says."""


@dataclass(frozen=True)
class RecordKeys:
    """A batch of records as numbers."""

    ids: Ints
    updated: Ints
    """Numbers in the order of `updated_date`, with null as the oldest."""
    keys: dict[Table, tuple[Ints, Ints]]
    """For each table, how many keys each record has, and all of them end to end."""
    traits: pa.RecordBatch | None = None
    unreadable_references: int = 0


def tables_of(dataset: str) -> list[Table]:
    """The tables that a dataset's records have keys for, besides their IDs. The largest comes first."""
    if dataset == "works":
        return [Table.CITERS, Table.TITLES, Table.DOIS, Table.LOCATION_DOIS, Table.PMIDS]
    return [Table.EXTERNAL_IDS] if dataset in FIELDS else []


def read_keys(path: Path, dataset: str, start: int, end: int, rows: int) -> Iterator[RecordKeys]:
    """The records from `start` up to `end` of a file that should have so many `rows`."""
    for batch in _batches(path, dataset, start, end, rows):
        instants = batch["updated_date"].view(pa.int64())
        instants = instants.fill_null(-_EPOCH) if instants.null_count else instants
        ids, updated = id_keys(batch["id"], dataset), instants.to_numpy() + _EPOCH
        if dataset == "works":
            yield _work_keys(batch, ids, updated)
        else:
            found = (_texts(batch, field) for field in FIELDS.get(dataset, ()))
            pairs = [(owners, external_keys(texts)) for owners, texts in found]
            yield RecordKeys(ids, updated, {table: _by_row(len(ids), *pairs) for table in tables_of(dataset)})


def _batches(path: Path, dataset: str, start: int, end: int, rows: int) -> Iterator[pa.RecordBatch]:
    works = dataset == "works"
    fields = INDEXED if works else ("id", "updated_date", *FIELDS.get(dataset, ()))
    try:
        with pq.ParquetFile(
            path,
            read_dictionary=["type", "language"] if works else None,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            footer = file.metadata
            if footer.num_rows != rows:
                raise UnreadableError(f"it has {footer.num_rows:,} rows and was written with {rows:,}")
            paths = enumerate(file.reader.column_paths)
            numbers = {".".join(steps).replace(".list.element", ""): n for n, steps in paths}
            extra = ["_extra"] if works and not numbers.keys() >= set(_LATER_FIELDS) else []
            leaves = [numbers[field] for field in (*fields, *extra) if field in numbers]
            row = 0
            for number in range(footer.num_row_groups):
                group = footer.row_group(number)
                if row + group.num_rows <= start:
                    row += group.num_rows
                    continue
                size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
                length = max(1, min(BATCH_ROWS, group.num_rows * BATCH_BYTES // size))
                for batch in file.reader.iter_batches(length, [number], leaves, use_threads=False):
                    if wanted := batch[max(0, start - row) : end - row]:
                        yield wanted
                    if (row := row + len(batch)) >= end:
                        return
            raise UnreadableError(f"it ends at row {row:,}")
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(str(error).strip()) from None


def _texts(batch: pa.RecordBatch, field: str) -> tuple[Ints, pa.Array]:
    """The texts that a field holds, through any lists, and the row of each. A field may be absent."""
    rows, values = np.arange(len(batch)), batch.to_struct_array()
    for name in field.split("."):
        if not pa.types.is_struct(values.type) or values.type.get_field_index(name) < 0:
            return ints([]), pa.array([], pa.string())
        values = pc.struct_field(values, name)
        if pa.types.is_list(values.type):
            rows, values = rows.repeat(np.diff(values.offsets.to_numpy())), values.flatten()
    if not pa.types.is_string(values.type):
        return ints([]), pa.array([], pa.string())
    return rows, values


def _by_row(length: int, *pairs: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Pairs of row and key as the number of keys in each row, and the keys in the order of the rows."""
    rows, keys = joined(rows for rows, _ in pairs), joined(keys for _, keys in pairs)
    present = np.flatnonzero(keys != NO_KEY)
    rows, keys = rows[present], keys[present]
    if (rows[1:] < rows[:-1]).any():
        rows, order = sort_pairs(rows, np.arange(len(rows)))
        keys = keys[order]
    if not (new := firsts(rows, keys)).all():
        rows, keys = rows[new], keys[new]
    return np.bincount(rows, minlength=length), keys


def _work_keys(batch: pa.RecordBatch, ids: Ints, updated: Ints) -> RecordKeys:
    length, every = len(ids), np.arange(len(ids))
    own = doi_keys(batch["doi"])

    def other_dois(rows: Ints, texts: pa.Array) -> tuple[Ints, Ints]:
        """Most are the work's own DOI again, which needs no hashing."""
        differs = ~flags(pc.equal(texts, batch["doi"] if rows is every else batch["doi"].take(rows)))
        differs &= flags(texts.is_valid())
        if not differs.any():
            return ints([]), ints([])
        rows, keys = rows[differs], doi_keys(texts.filter(differs))
        return rows, np.where(keys == own[rows], NO_KEY, keys)

    pulled, extra_dois = _from_extra(batch)
    located = (other_dois(*found) for found in (_texts(batch, "locations.doi"), extra_dois))
    counts, cited, unreadable = _references(batch["referenced_works"], ids)
    keys = {
        Table.CITERS: (counts, cited),
        Table.TITLES: _by_row(length, (every, stem_keys(title_stems(batch["title"])))),
        Table.DOIS: _by_row(length, (every, own), other_dois(every, pc.struct_field(batch["ids"], "doi"))),
        Table.LOCATION_DOIS: _by_row(length, *located),
        Table.PMIDS: _by_row(length, (every, pmid_keys(pc.struct_field(batch["ids"], "pmid")))),
    }
    if "is_pulled" not in batch.schema.names or batch["is_pulled"].type != pa.bool_():
        batch = batch.select([name for name in TRAITS if name != "is_pulled"]).append_column(
            "is_pulled", pulled
        )
    return RecordKeys(ids, updated, keys, batch.select(list(TRAITS)), unreadable)


def _references(lists: pa.ListArray, ids: Ints) -> tuple[Ints, Ints, int]:
    """How many works each cites, their IDs, and how many references name no work."""
    counts, cited = ints(np.diff(lists.offsets.to_numpy())), id_keys(lists.flatten(), "works")
    unreadable = int(np.count_nonzero(cited >= FIRST_TEXT_KEY))
    is_node = (ids < FIRST_TEXT_KEY) & (ids != PLACEHOLDER)
    if unreadable or not is_node.all():
        citing = np.arange(len(ids)).repeat(counts)
        keep = (cited < FIRST_TEXT_KEY) & is_node[citing]
        counts, cited = np.bincount(citing[keep], minlength=len(ids)), cited[keep]
    return counts, cited, unreadable


def _from_extra(batch: pa.RecordBatch) -> tuple[pa.Array, tuple[Ints, pa.Array]]:
    """`is_pulled`, and the DOIs of locations with their rows, as far as `_extra` has them."""
    pulled, dois = np.full(len(batch), -1, np.int8), []
    rows, texts = _texts(batch, "_extra")
    named = flags(pc.match_substring_regex(texts, _IN_EXTRA.pattern))
    for row, text in zip(rows[named].tolist(), texts.filter(named).to_pylist(), strict=True):
        for pointer, value in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items():
            if pointer == "/is_pulled":
                pulled[row] = {b"true": 1, b"false": 0}.get(bytes(value), -1)
            elif _IN_EXTRA.fullmatch(pointer) and bytes(value).startswith(b'"'):
                dois.append((row, msgspec.json.decode(value)))
    found = ints([row for row, _ in dois]), pa.array([doi for _, doi in dois], pa.string())
    return pa.array(pulled == 1, mask=pulled < 0), found
