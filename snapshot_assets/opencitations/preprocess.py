"""Prepares CSV files for OpenCitations Meta: drops known and repeated rows, and splits the rest."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from snapshot_assets.core import progress
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.opencitations.backend import Backend
from snapshot_assets.opencitations.classify_rows import RowClassifier
from snapshot_assets.opencitations.meta_csv import COLUMNS
from snapshot_assets.opencitations.output import Destination
from snapshot_assets.opencitations.reader import Reader, input_files
from snapshot_assets.opencitations.report import PreprocessReport
from snapshot_assets.opencitations.writers import DroppedRows, FileSplit, KeptRows

ROWS_PER_FILE = 3000
MOST_WORKERS = 256
MERGED = "merged.csv"


def preprocess(
    input_dir: StrPath,
    output: StrPath,
    *,
    redis_port: int | None = None,
    redis_host: str = "localhost",
    redis_db: int = 10,
    redis_password: str | None = None,
    sparql_endpoint: str | None = None,
    no_lookup: bool = False,
    rows_per_file: int | None = None,
    single_file: bool = False,
    subfolders: bool = False,
    workers: int = 4,
    timeout: float = 30,
    overwrite: bool = False,
) -> PreprocessReport:
    """Write the rows of `input_dir` that are new to Meta, once each and in their order.

    A row is known when it has identifiers and the backend holds them all. `sparql_endpoint` wins over
    `redis_port`. The output is `0.csv`, `1.csv`… of 3,000 rows, or one file with `single_file` or where
    `output` ends in `.csv`.
    """
    target = Destination.at(output)
    split = _split(target, rows_per_file, single_file, subfolders)
    if not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"{option('workers')} must be from 1 to {MOST_WORKERS}.")
    if not 0 < timeout <= 86_400:
        raise InputError(f"{option('timeout')} must be above 0 seconds, and at most a day.")
    if no_lookup == (bool(sparql_endpoint) or redis_port is not None):
        raise InputError(
            f"{option('no_lookup', True)} cannot be combined with a backend. Leave out one of them."
            if no_lookup
            else f"Say where Meta's identifiers are, with {option('redis_port')} or "
            f"{option('sparql_endpoint')}. "
            f"To only remove duplicates and split, use {option('no_lookup', True)}."
        )
    backend: Backend | None = None
    if sparql_endpoint:
        from snapshot_assets.opencitations.sparql_backend import SparqlBackend

        backend = SparqlBackend(sparql_endpoint, timeout)
    elif redis_port is not None:
        from snapshot_assets.opencitations.redis_backend import RedisBackend

        backend = RedisBackend(redis_host, redis_port, redis_db, redis_password, timeout)
    return _run(Path(input_dir).expanduser(), target, split, backend, workers, overwrite)


def _split(target: Destination, rows_per_file: int | None, single_file: bool, subfolders: bool) -> FileSplit:
    if single_file or target.is_file:
        if rows_per_file is not None or subfolders:
            given = option("subfolders" if subfolders else "rows_per_file")
            raise InputError(
                f"{given} cannot be combined with {option('single_file', True)}, "
                "or an output that ends in .csv."
            )
        return FileSplit(target.path.name if target.is_file else MERGED)
    if rows_per_file is not None and rows_per_file < 1:
        raise InputError(f"{option('rows_per_file')} must be at least 1.")
    return FileSplit(None, rows_per_file or ROWS_PER_FILE, subfolders)


def _run(
    source: Path,
    target: Destination,
    split: FileSplit,
    backend: Backend | None,
    workers: int,
    overwrite: bool,
) -> PreprocessReport:
    reader, classifier = Reader(input_files(source)), RowClassifier(backend, workers)
    _require_apart(source, reader, target)
    size = sum(file.stat().st_size for file in reader.files)
    dropped_name = target.companion("dropped.tsv")

    def will_write(name: str) -> object:
        numbered = not target.is_file and re.fullmatch(r"(\d+/)?\d+\.csv", name)
        return numbered or name in (dropped_name, split.single_name)

    last = split.single_name or dropped_name
    with target.staged(overwrite, last, will_write) as staging, ThreadPoolExecutor(1) as flusher:
        if backend:
            with progress.phase("Checking the backend"):
                backend.require_identifiers()
        kept = KeptRows(staging, split, flusher)
        dropped = DroppedRows(staging / dropped_name, reader)
        label = "Reading, looking up and writing" if backend else "Reading, deduplicating and writing"
        with (
            progress.phase(f"{label} (kB)", size // 1000) as advance,
            closing(classifier.classify(reader)) as blocks,
        ):
            shown = 0
            for block in blocks:
                keep = ~(block.existing | block.duplicate | block.rows.empty)
                kept.write(block.rows.lines.filter(keep), reader.columns)
                dropped.write(block)
                advance(block.size // 1000)
                shown += block.size // 1000
            advance(size // 1000 - shown)  # headers, and what rounding left
        kept.finish(reader.columns or COLUMNS)
        if backend:
            backend.require_identifiers()
    return PreprocessReport(
        input_files=len(reader.files),
        input_rows=reader.rows,
        duplicate_rows=dropped.duplicate,
        existing_rows=dropped.existing,
        empty_rows=dropped.empty,
        written_rows=kept.count,
        identifiers_asked=classifier.identifiers_asked,
        backend=backend.name if backend else None,
        output=target.path,
        output_files=tuple(target.folder / name for name in kept.names),
        dropped_file=target.folder / dropped_name,
        warnings=(*reader.warnings, *_warnings(classifier, target, kept.names)),
    )


def _require_apart(source: Path, reader: Reader, target: Destination) -> None:
    for path in (source, reader.files[0].parent, *(file for file in reader.files if file.is_symlink())):
        target.require_apart_from(path)
    if target.is_file and source.is_dir() and target.folder == reader.files[0].parent.resolve():
        raise InputError(
            f"{target.path} is in the input folder, where it would be read as input. Move it out."
        )


def _warnings(classifier: RowClassifier, target: Destination, written: list[str]) -> list[str]:
    warnings = []
    if classifier.malformed_rows:
        warnings.append(
            f"Rows whose id cell holds text that is not scheme:value: {classifier.malformed_rows:,}, "
            f"the first at {classifier.first_malformed}. "
            "They count as new, and Meta will not accept that text."
        )
    if not target.is_file and (others := {file.name for file in target.folder.glob("*.csv")} - set(written)):
        warnings.append(
            f"Meta will also read {min(others)} and any other CSV file that was in {target.path}."
        )
    return warnings
