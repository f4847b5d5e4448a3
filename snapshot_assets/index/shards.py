"""Shards: what the index needs of a stretch of one Parquet file, kept until that file changes.

A shard has columns in row order, and for each table a *run* of keys and rows, sorted by key. It knows
nothing of other files, so it holds superseded and deleted records too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from snapshot_assets.core.arrays import Ints, distinct_pairs, ints, joined, sort_pairs, spread
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.index.catalog import FORMAT, TRAITS, Table, Vocabulary
from snapshot_assets.index.columns import ColumnFile, DamagedFileError, MappedFile, write_columns
from snapshot_assets.index.keys import FIRST_TEXT_KEY, NO_KEY, doi_keys, flags, id_keys, pmid_keys
from snapshot_assets.state.receipts import Output, Receipt

SPAN_ROWS = 1 << 19
"""A longer file is read by several workers."""
SHARD_VALUES = 1 << 21
"""A shard ends with the batch that brings its rows and references to this many."""
BATCH_ROWS = 16_384
FENCE = 64
"""Every so many keys of a run are stored again, to find a key range without reading the run."""
_EPOCH = 1 << 62
_WORK_COLUMNS = ["doi", "ids.doi", "ids.pmid", "referenced_works", *TRAITS]


class UnreadableError(Exception):
    """A verified Parquet file is not what its receipt says."""


class Note(msgspec.Struct):
    vocabulary: Vocabulary
    unreadable_references: int


@dataclass(frozen=True)
class Span:
    """The rows of one output from `start` up to `end`."""

    receipt: Receipt
    output: Output
    start: int
    end: int

    def shard_name(self, start: int) -> str:
        identity = f"{FORMAT} {self.output.path} {self.output.hash}"
        return f"{xxhash.xxh3_128_hexdigest(identity.encode())}-{start}.shard"


def spans_of(receipt: Receipt) -> list[Span]:
    return [
        Span(receipt, output, start, min(output.rows, start + SPAN_ROWS))
        for output in receipt.outputs
        for start in range(0, output.rows, SPAN_ROWS)
    ]


def runs_of(dataset: str) -> list[Table]:
    return [Table.IDS, Table.DOIS, Table.PMIDS, Table.CITERS] if dataset == "works" else [Table.IDS]


def stored_shards(folder: Path, span: Span) -> list[ColumnFile] | None:
    """The shards of a span, if an earlier build left all of them whole."""
    shards, start = [], span.start
    try:
        while start < span.end:
            shards.append(shard := ColumnFile(folder / span.shard_name(start)))
            shard.check()
            start += shard.length("id")
    except (FileNotFoundError, DamagedFileError):
        return None
    return shards


def take_updated(shards: Sequence[Path], bases: Ints, positions: Ints) -> Ints:
    """Numbers that order the rows at these positions by `updated_date`, with null as the oldest."""
    ordered, order = sort_pairs(positions, np.arange(len(positions)))
    updated = np.empty(len(positions), np.int64)
    for number, inside in spread(ordered, bases):
        updated[order[inside]] = MappedFile(shards[number]).take("updated", ordered[inside] - bases[number])
    return updated


def write_shards(folder: Path, span: Span, parquet: Path, confirm: Callable[[], None]) -> list[ColumnFile]:
    """`confirm` is called between reading a shard's rows and storing it."""
    shards, start = [], span.start
    for columns, note in read_span(span, parquet):
        confirm()
        write_columns(path := folder / span.shard_name(start), columns, note)
        shards.append(ColumnFile(path))
        start += len(columns["id"])
    return shards


def read_span(span: Span, parquet: Path) -> Iterator[tuple[dict[str, Ints], Note]]:
    """The content of each shard of a span."""
    dataset = span.receipt.dataset
    pieces: list[_Piece] = []
    for batch in _batches(span, parquet):
        pieces.append(_piece(batch, dataset))
        if sum(map(len, pieces)) >= SHARD_VALUES:
            yield _shard(pieces, dataset)
            pieces = []
    if pieces:
        yield _shard(pieces, dataset)


def _batches(span: Span, parquet: Path) -> Iterator[pa.RecordBatch]:
    works = span.receipt.dataset == "works"
    columns = ["id", "updated_date", *(_WORK_COLUMNS if works else ())]
    words = ["type", "language"] if works else None
    try:
        with pq.ParquetFile(
            parquet, read_dictionary=words, pre_buffer=False, page_checksum_verification=True
        ) as file:
            footer = file.metadata
            bounds = [0, *accumulate(footer.row_group(n).num_rows for n in range(footer.num_row_groups))]
            if bounds[-1] != span.output.rows:
                raise UnreadableError(f"it has {bounds[-1]:,} rows and was written with {span.output.rows:,}")
            groups = [
                n for n, (start, end) in enumerate(pairwise(bounds)) if start < span.end and end > span.start
            ]
            row = bounds[groups[0]]
            for batch in file.iter_batches(BATCH_ROWS, groups, columns, use_threads=False):
                if wanted := batch[max(0, span.start - row) : span.end - row]:
                    yield wanted
                if (row := row + len(batch)) >= span.end:
                    return
            raise UnreadableError(f"it ends at row {row:,}")
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(str(error).strip()) from None


@dataclass(frozen=True)
class _Piece:
    """A batch whose long strings have become numbers."""

    numbers: dict[str, Ints]
    traits: pa.RecordBatch | None = None

    def __len__(self) -> int:
        return len(self.numbers["id"]) + len(self.numbers.get("references", ()))


def _piece(batch: pa.RecordBatch, dataset: str) -> _Piece:
    instants = batch["updated_date"].view(pa.int64())
    instants = instants.fill_null(-_EPOCH) if instants.null_count else instants
    numbers = {"id": id_keys(batch["id"], dataset), "updated": instants.to_numpy() + _EPOCH}
    if dataset != "works":
        return _Piece(numbers)
    doi, other = batch["doi"], pc.struct_field(batch["ids"], "doi")
    differs = flags(other.is_valid()) & ~flags(pc.equal(doi, other))
    numbers["other_doi"] = np.full(len(batch), NO_KEY)
    if differs.any():
        numbers["other_doi"][differs] = doi_keys(other.filter(differs))
    numbers |= {
        "doi": doi_keys(doi),
        "pmid": pmid_keys(pc.struct_field(batch["ids"], "pmid")),
        "listed": ints(np.diff(batch["referenced_works"].offsets.to_numpy())),
        "references": id_keys(batch["referenced_works"].flatten(), dataset),
    }
    return _Piece(numbers, batch.select(TRAITS))


def _shard(pieces: Sequence[_Piece], dataset: str) -> tuple[dict[str, Ints], Note]:
    numbers = {name: joined(piece.numbers[name] for piece in pieces) for name in pieces[0].numbers}
    ids = numbers["id"]
    rows = np.arange(len(ids))
    columns = {"id": ids, "updated": numbers["updated"], **_run(Table.IDS, ids, rows)}
    if dataset != "works":
        return columns, Note({}, 0)

    vocabulary: Vocabulary = {}
    for name, values in zip(TRAITS, pa.Table.from_batches([p.traits for p in pieces]).columns, strict=True):
        columns[name], vocabulary[name] = _encoded(values.combine_chunks())

    for table, names in ((Table.DOIS, ["doi", "other_doi"]), (Table.PMIDS, ["pmid"])):
        present = {name: np.flatnonzero(numbers[name] != NO_KEY) for name in names}
        columns |= _run(
            table, joined(numbers[name][present[name]] for name in names), joined(present.values())
        )

    cited, listed = numbers["references"], numbers["listed"]
    citing = np.repeat(rows, listed)
    unreadable = int(np.count_nonzero(cited >= FIRST_TEXT_KEY))
    is_node = (ids < FIRST_TEXT_KEY) & (ids != PLACEHOLDER)
    if unreadable or not is_node.all():
        keep = (cited < FIRST_TEXT_KEY) & is_node[citing]
        cited, citing = cited[keep], citing[keep]
        listed = np.bincount(citing, minlength=len(ids))
    columns |= {"first_reference": listed.cumsum() - listed, "reference_count": listed, "references": cited}
    return columns | _run(Table.CITERS, cited, citing), Note(vocabulary, unreadable)


def _encoded(values: pa.Array) -> tuple[Ints, list[bool | int | str | None]]:
    if pa.types.is_boolean(values.type):
        return ints(flags(values).view(np.uint8) + flags(values.is_valid())), [None, False, True]
    encoded = values.dictionary_encode()
    words = encoded.dictionary.to_pylist()
    return ints(encoded.indices.fill_null(len(words)).to_numpy()), [*words, None]


def _run(table: Table, keys: Ints, rows: Ints) -> dict[str, Ints]:
    keys, rows = distinct_pairs(keys, rows)
    return {f"{table}.keys": keys, f"{table}.rows": rows, f"{table}.fences": keys[::FENCE]}
