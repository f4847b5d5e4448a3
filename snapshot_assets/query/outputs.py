"""Where a result goes: its file's format, whether that may be written, and DuckDB's rows as such a file."""

import codecs
import csv
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from snapshot_assets.core.duck import identifier, literal
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.core.publish import exists_already
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import printable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

# DuckDB holds a row group for each thread, and its usual 122,880 whole works take a gigabyte.
_COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '32MB'",
    "csv": "FORMAT csv, HEADER",
    "jsonl": "FORMAT json",
}
_NESTED = ("list", "array", "struct", "map")
SUFFIXES = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}


def format_of(target: Path, format: str | None) -> str:
    name = format.lower() if format else SUFFIXES.get(target.suffix.lower(), "")
    if name not in SUFFIXES.values():
        problem = f"There is no format {format!r}" if format else f"The name {target.name} tells no format"
        raise InputError(
            f"{problem}. Use .parquet, .jsonl or .csv, or give {option('format')} as parquet, jsonl or csv."
        )
    return name


def refuse_to_replace(path: Path, root: Root, overwrite: bool) -> None:
    ours = (root.raw, root.parquet, root.indexes, root.releases, root.metadata)
    if any(path.resolve().is_relative_to(folder.resolve()) for folder in ours):
        raise InputError(f"{path} is among the mirror's own files. Write somewhere else.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise exists_already(path)


def column_names(result: "DuckDBPyRelation") -> tuple[str, ...]:
    """The columns' names, made distinct as DuckDB makes them in a file."""
    names: list[str] = []
    for column in result.columns:
        name, number = column, 0
        while name.lower() in map(str.lower, names):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return tuple(names)


def _cells(connection: "DuckDBPyConnection", result: "DuckDBPyRelation", kind: str) -> str:
    """A query of the result with distinct names, and for CSV, with nested values as JSON text."""
    cells = []
    for place, (name, sql_type) in enumerate(zip(column_names(result), result.types, strict=True), 1):
        value = f"to_json(#{place})" if kind == "csv" and sql_type.id in _NESTED else f"#{place}"
        cells.append(f"{value} AS {identifier(name)}")
    connection.register("the result", result)
    return f'SELECT {", ".join(cells)} FROM "the result"'


def copy_result(
    connection: "DuckDBPyConnection",
    result: "DuckDBPyRelation",
    path: Path,
    kind: str,
    labels: dict[str, str],
) -> int:
    """Write a result to a file, and return its number of rows. Parquet gets the labels."""
    options = f"{_COPY_OPTIONS[kind]}, USE_TMP_FILE false"
    if kind == "parquet" and labels:
        options += f", KV_METADATA {{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in labels.items())}}}"
    copy = f"COPY ({_cells(connection, result, kind)}) TO {literal(path)} ({options})"
    ((count,),) = connection.execute(copy).fetchall()
    return int(count)


def stream_result(
    connection: "DuckDBPyConnection", result: "DuckDBPyRelation", stream: BinaryIO, kind: str
) -> int:
    if kind not in ("csv", "jsonl"):
        raise InputError(f"Only csv and jsonl can be streamed. For {kind}, give {option('output')} a file.")
    line = "to_json(result)" if kind == "jsonl" else "COLUMNS(*)"
    connection.execute(f"SELECT {line}::VARCHAR FROM ({_cells(connection, result, kind)}) AS result")
    text, count = codecs.getwriter("utf-8")(stream), 0
    table = csv.writer(text, lineterminator="\n")
    if kind == "csv":
        table.writerow(column_names(result))
    while rows := connection.fetchmany(256):
        count += len(rows)
        if stream.isatty():
            rows = [tuple(cell and printable(cell) for cell in row) for row in rows]
        if kind == "csv":
            table.writerows(rows)
        else:
            text.writelines([f"{row[0]}\n" for row in rows])
    stream.flush()
    return count
