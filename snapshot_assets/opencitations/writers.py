"""Writes the rows that are kept, and the record of those that are dropped."""

import io
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from snapshot_assets.core import files
from snapshot_assets.opencitations import meta_csv
from snapshot_assets.opencitations.classify_rows import Verdicts
from snapshot_assets.opencitations.reader import Reader
from snapshot_assets.opencitations.rows import joined

DROPPED_COLUMNS = ("file", "row", "reason", "repeats_file", "repeats_row", "existing_ids")


@dataclass(frozen=True)
class FileSplit:
    """One file of this name, or numbered files."""

    single_name: str | None = None
    rows_per_file: int = sys.maxsize
    subfolders: bool = False

    def name(self, number: int) -> str:
        return self.single_name or (f"{number}/{number}.csv" if self.subfolders else f"{number}.csv")


class KeptRows:
    def __init__(self, folder: Path, split: FileSplit, flusher: Executor) -> None:
        self._folder, self._split, self._flusher = folder, split, flusher
        self._flushes: list[Future[None]] = []
        self.names: list[str] = []
        self.count = 0

    def finish(self, columns: Sequence[str]) -> None:
        if self._split.single_name and not self.names:
            self._start_file(columns)
        for flush in self._flushes:
            flush.result()

    def _start_file(self, columns: Sequence[str]) -> None:
        if self.names:
            # A full file goes to the disk now, so that publishing need not wait for all of them.
            full = self._folder / self.names[-1]
            self._flushes.append(self._flusher.submit(files.sync_file, full))
        self.names.append(self._split.name(len(self.names)))
        path = self._folder / self.names[-1]
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(meta_csv.line(columns))

    def write(self, lines: pl.Series, columns: Sequence[str]) -> None:
        done = 0
        while done < len(lines):
            filled = self.count % self._split.rows_per_file
            if not filled:
                self._start_file(columns)
            part = lines[done : done + self._split.rows_per_file - filled]
            with (self._folder / self.names[-1]).open("ab") as file:
                file.writelines([joined(part, meta_csv.LINE_END.decode()), meta_csv.LINE_END])
            done += len(part)
            self.count += len(part)


class DroppedRows:
    """Tab-separated, because Meta reads every file that ends in .csv. Rows count from 1 under each header."""

    def __init__(self, path: Path, reader: Reader) -> None:
        self._path, self._reader = path, reader
        self._names = pl.Series([file.name.encode(errors="replace").decode() for file in reader.files])
        self.existing = self.duplicate = self.empty = 0
        path.write_bytes("\t".join(DROPPED_COLUMNS).encode() + b"\n")

    def write(self, verdicts: Verdicts) -> None:
        rows = np.flatnonzero(verdicts.existing | verdicts.duplicate | verdicts.rows.empty)
        existing, duplicate = verdicts.existing[rows], verdicts.duplicate[rows]
        first_rows = np.array(self._reader.first_rows)

        def places(numbers: np.ndarray, shown: pl.Series) -> list[pl.Expr]:
            file = np.searchsorted(first_rows, numbers, side="right") - 1
            columns = (self._names.gather(file), pl.Series(numbers - first_rows[file] + 1))
            return [pl.when(shown).then(column) for column in columns]

        found = verdicts.identifiers
        held = found.filter(verdicts.existing[found["row"].to_numpy()])
        lists = held.group_by("row", maintain_order=True).agg("identifier")["identifier"].list.join(" ")
        columns = [
            *places(verdicts.start + rows, pl.Series(np.ones(len(rows), np.bool_))),
            pl.lit(pl.Series(["empty", "existing", "duplicate"]).gather(existing + 2 * duplicate)),
            *places(verdicts.first[rows], pl.Series(duplicate)),
            pl.lit(pl.Series([None], dtype=pl.String).append(lists).gather(np.cumsum(existing) * existing)),
        ]
        text = io.BytesIO()  # so that a full disk is Python's OSError
        table = pl.select(map(pl.Expr.alias, columns, DROPPED_COLUMNS))
        table.write_csv(text, separator="\t", include_header=False)
        with self._path.open("ab") as file:
            file.write(text.getbuffer())
        self.existing += int(existing.sum())
        self.duplicate += int(duplicate.sum())
        self.empty += int(verdicts.rows.empty.sum())
