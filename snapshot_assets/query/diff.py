"""`diff`: the records that differ between two releases, read from only the files that differ."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import ClassVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, Mask
from snapshot_assets.core.duck import connect, literal, parquet_scan, spill_folder
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import LETTERS, OPENALEX
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.publish import placing
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.index.catalog import Table
from snapshot_assets.index.hidden import HiddenRows
from snapshot_assets.index.keys import FIRST_TEXT_KEY
from snapshot_assets.index.release import PublishedDataset, Release, labels_of
from snapshot_assets.query.outputs import copy_result, format_of, refuse_to_replace
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.query.sql import explained
from snapshot_assets.query.views import Views, duckdb_config
from snapshot_assets.query.writers import write_parquet

CHANGES = ("added", "removed", "changed")


class DiffReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Differences"

    old: str
    release: str
    """The newer of the two."""
    added: int
    removed: int
    changed: int
    datasets: dict[str, dict[str, int]]
    """For each dataset, the same three counts, and `files_read`."""
    output: str | None
    seconds: float

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {"Dataset": name, **{label.capitalize().replace("_", " "): n for label, n in counts.items()}}
            for name, counts in self.datasets.items()
        ]

    def notes(self) -> list[str]:
        return [f"From {self.old} to {self.release}." + (f" Wrote {self.output}" if self.output else "")]


def compare(
    old: Release,
    new: Release,
    output: StrPath | None = None,
    *,
    datasets: Iterable[str] = (),
    format: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> DiffReport:
    started, target = time.perf_counter(), Path(output).expanduser() if output else None
    if target:
        kind = format_of(target, format)
        refuse_to_replace(target, new.root, overwrite)
    elif format:
        raise InputError(f"{option('format')} is the format of {option('output')}. Give that too.")
    pairs, warnings = _pairs(old, new, datasets)
    views = Views(new, sources={f"{n} {one.name}": one for pair in pairs for n, one in enumerate(pair)})
    config, counts = duckdb_config(new.root, workers, max_memory_mb), {}
    try:
        with connect(config) as connection, spill_folder(config) as scratch:
            connection.execute("CREATE TEMP TABLE changes (id VARCHAR, change VARCHAR, dataset VARCHAR)")
            for before, after in pairs:
                with phase(f"Comparing {after.name}"):
                    counts[after.name] = _compare(connection, before, after, Path(scratch))
            views.confirm()
            if target:
                labels = labels_of(list(views.sources.values())) | {"release": new.name, "old": old.name}
                with placing(target, overwrite) as path:
                    result = connection.sql("SELECT id, change FROM changes ORDER BY id")
                    copy_result(connection, result, path, kind, labels)
    except duckdb.Error as error:
        views.confirm()
        raise explained(error, views) from None
    added, removed, changed = (sum(found[change] for found in counts.values()) for change in CHANGES)
    return DiffReport(
        old=old.name,
        release=new.name,
        added=added,
        removed=removed,
        changed=changed,
        datasets=counts,
        output=str(target) if target else None,
        seconds=round(time.perf_counter() - started, 2),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _pairs(
    old: Release, new: Release, datasets: Iterable[str]
) -> tuple[list[tuple[PublishedDataset, PublishedDataset]], list[str]]:
    """The datasets to compare, and what to know about the comparison."""
    named = [name for name in ([datasets] if isinstance(datasets, str) else datasets) if name != "all"]
    both = [name for name in new.datasets if name in old.datasets]
    pairs = [(old.dataset(name), new.dataset(name)) for name in dict.fromkeys(named or both or new.datasets)]
    warnings = [
        f"{name} is only in {release.name}, so it was not compared."
        for release in (() if named else (old, new))
        for name in release.datasets
        if name not in both
    ]
    for before, after in pairs:
        warnings += filter(None, (before.partial, after.partial))
        if before.contents.column_set != after.contents.column_set:
            warnings.append(
                f"The releases keep other columns of {after.name}, so a record that has a value in one "
                "of those counts as changed."
            )
    return pairs, warnings


def _compare(
    connection: duckdb.DuckDBPyConnection, before: PublishedDataset, after: PublishedDataset, scratch: Path
) -> dict[str, int]:
    old, new = _Side(before), _Side(after)
    queries = [
        f'SELECT {is_new} AS "is new", * FROM ({query})'
        for is_new, side, other in ((False, old, new), (True, new, old))
        for query in side.queries(other, scratch / f"{after.name}-{is_new}")
    ]
    if queries:
        # A union gives both sides one schema. A sort key tells null from empty, as `hash` alone does not.
        connection.execute(f"""
            INSERT INTO changes
            WITH records AS (
                SELECT id, "is new", struct_pack(*COLUMNS(* EXCLUDE ("is new"))) AS record
                FROM ({" UNION ALL BY NAME ".join(queries)})
            ), digests AS (
                SELECT id, "is new", hash(create_sort_key(record, 'ASC NULLS LAST')) AS digest FROM records
            )
            SELECT id, CASE WHEN count(*) > 1 THEN 'changed' WHEN bool_or("is new") THEN 'added'
                ELSE 'removed' END, {literal(after.name)}
            FROM digests GROUP BY id HAVING count(*) = 1 OR min(digest) <> max(digest)
        """)
    counted = "SELECT change, count(*) FROM changes WHERE dataset = ? GROUP BY ALL"
    counts = dict.fromkeys(CHANGES, 0) | dict(connection.execute(counted, [after.name]).fetchall())
    return counts | {"files_read": len(old.files.keys() ^ new.files.keys())}


class _Side:
    """One release of a dataset."""

    def __init__(self, published: PublishedDataset) -> None:
        self.reader = IndexReader(published)
        self.files = {(file.path, file.hash): n for n, file in enumerate(published.catalog.files)}
        self._hidden_file = published.hidden_file()
        self._hidden = HiddenRows(published.catalog.files).read(self._hidden_file)

    def queries(self, other: "_Side", stem: Path) -> Iterator[str]:
        """Queries of the records that count here, but for those in the very same row of the other release."""
        if numbers := [number for file, number in self.files.items() if file not in other.files]:
            place = f"({numbers}[file_index::BIGINT + 1]::BIGINT << 32) + file_row_number"
            yield (
                f"FROM {parquet_scan(map(self.reader.path_of, numbers))} "
                f"WHERE {place} NOT IN (SELECT place FROM {parquet_scan([self._hidden_file])})"
            )
        for name, tables in (("ids", self._ids_only_here(other)), ("moved", self._moved(other))):
            if (first := next(tables, None)) is not None:
                write_parquet(chain([first], tables), path := Path(f"{stem}-{name}.parquet"))
                yield f"FROM {parquet_scan([path])}"

    def _hidden_in(self, number: int) -> Mask:
        return self._hidden.between(*self.reader.bases[number : number + 2])

    def _hidden_there(self, other: "_Side", live_there: bool) -> Iterator[tuple[Ints, Ints]]:
        """The keys and positions of rows of a shared file that count only here."""
        for file in sorted(self.files.keys() & other.files.keys(), key=self.files.__getitem__):
            number = self.files[file]
            rows = np.flatnonzero(other._hidden_in(other.files[file]) & ~self._hidden_in(number))
            if len(positions := rows + self.reader.bases[number]):
                keys = self.reader.tables.ids_at(positions)
                if (chosen := (other.reader.tables.count(Table.IDS, keys) > 0) == live_there).any():
                    yield keys[chosen], positions[chosen]

    def _ids_only_here(self, other: "_Side") -> Iterator[pa.Table]:
        """Such as a record that a log deleted. The index has its ID, unless that is no number."""
        letter = LETTERS.get(self.reader.dataset)
        for keys, positions in self._hidden_there(other, live_there=False):
            if letter and (keys < FIRST_TEXT_KEY).all():
                numbers = pa.array(keys).cast(pa.string())
                yield pa.table({"id": pc.binary_join_element_wise(OPENALEX + letter, numbers, "")})
            else:
                yield from self.reader.fetch(keys, positions, ["id"])

    def _moved(self, other: "_Side") -> Iterator[pa.Table]:
        """Records for which another row counts there. It may still hold the same values."""
        for keys, positions in self._hidden_there(other, live_there=True):
            yield from self.reader.fetch(keys, positions)
