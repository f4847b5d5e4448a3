"""`sql`: DuckDB over one view per dataset."""

import re
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import msgspec

from snapshot_assets.core.duck import DuckDBConfig, connect, identifier, literal
from snapshot_assets.core.errors import InputError, LimitError, SnapshotError, StaleIndexError
from snapshot_assets.core.files import atomic_file, partial_path, remove_partials
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.query.views import Views, attach_views
from snapshot_assets.query.writers import format_of, refuse_to_replace
from snapshot_assets.state.datasets import chosen_layouts, layouts_on_disk

SHOWN_ROWS = 1000
SHOWN_CHARACTERS = 200
# DuckDB holds a row group for each thread, and its usual 122,880 whole works take a gigabyte.
_COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '32MB'",
    "csv": "FORMAT csv, HEADER",
    "jsonl": "FORMAT json",
}
_NESTED = ("list", "array", "struct", "map")


class SqlReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = ""

    columns: tuple[str, ...] = ()
    records: tuple[dict[str, Any], ...] = ()
    """The result, unless it was written to `output`."""
    row_count: int = 0
    truncated: bool = False
    """Whether the query has more rows than `records`."""
    output: str | None = None
    seconds: float = 0.0

    def as_dict(self) -> dict[str, object]:
        # JSON has no NaN, and msgspec writes null for it.
        return dict(msgspec.json.decode(msgspec.json.encode(super().as_dict())))

    def figures(self) -> dict[str, Figure]:
        return {"Output": self.output, "Rows": self.row_count, "Seconds": self.seconds} if self.output else {}

    def rows(self) -> list[dict[str, Figure]]:
        return [{name: _as_text(value) for name, value in record.items()} for record in self.records]

    def notes(self) -> list[str]:
        return [] if self.output or self.records else ["No rows."]


def _as_text(value: object) -> str:
    if isinstance(value, list | dict | bool):
        value = msgspec.json.encode(value, enc_hook=str).decode()
    text = "" if value is None else str(value)
    return text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…"


def sql(
    root_dir: StrPath,
    query: str,
    output: StrPath | None = None,
    *,
    datasets: Iterable[str] = (),
    format: str | None = None,
    overwrite: bool = False,
    limit: int = SHOWN_ROWS,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> SqlReport:
    """Run a query. The result streams to `output`; without one, its first `limit` rows are returned.

    `<dataset>` has one record per ID and needs a fresh index. `<dataset>_raw` has every converted row.
    """
    started, root = time.perf_counter(), Root.at(root_dir)
    if re.search("[\ud800-\udfff]", query):
        raise InputError("The query is not UTF-8. Save it, or set the terminal, in that encoding.")
    target = Path(output).expanduser() if output else None
    if format and not target:
        raise InputError("--format is the format of --output. Give a file, or use --json.")
    kind = format_of(target, format) if target else ""
    if target:
        refuse_to_replace(target, root, overwrite)
    settings = {
        "threads": workers,
        "memory_limit": f"{max_memory_mb}MiB" if max_memory_mb else None,
        "temp_directory": str(root.spill) if _can_spill_in(root) else None,
    }
    used, there = _words(query), sorted(chosen_layouts(root, layouts_on_disk(root), None))
    # Surveying a large dataset takes longer than a query of a small one.
    named = [name for name in there if used & {name.lower(), f"{name.lower()}_raw"}]
    views = Views(root)
    try:
        with connect(DuckDBConfig.resolve(settings)) as connection, ExitStack() as stack:
            *before, last = connection.extract_statements(query) or _no_query()
            views = attach_views(connection, root, datasets or named)
            with phase("Running the query"):
                for statement in before:
                    connection.execute(statement)
                result = connection.sql(_without_end(last.query))
                columns = _names(result)
                if target:
                    remove_partials(target.parent, f"{target.name}.")
                    count = _copy(connection, result, stack.enter_context(atomic_file(target)), kind)
                    facts: dict[str, Any] = {"output": str(target), "row_count": count}
                else:
                    facts = _fetch(result, limit)
            views.confirm(used)  # before the output takes its name
    except duckdb.Error as error:
        raise _explained(error, views, there) from None
    warnings = [warning for view, warning in views.warnings.items() if view in used]
    if facts.get("truncated"):
        warnings.append(f"Only the first {limit:,} rows are shown. --output writes them all.")
    return SqlReport(
        columns=columns,
        seconds=round(time.perf_counter() - started, 2),
        warnings=tuple(warnings),
        **facts,
    )


def _no_query() -> list[Any]:
    raise InputError('The query is empty. Try "SELECT count(*) FROM works".')


def _without_end(statement: str) -> str:
    """It becomes a subquery, where a semicolon before a closing comment would be an error."""
    text = statement.encode()  # a token's place counts bytes
    return text[: next((at for at, _ in duckdb.tokenize(statement) if text[at] == ord(";")), None)].decode()


def _can_spill_in(root: Root) -> bool:
    """By trying, since `os.access` calls every folder writable on Windows."""
    with suppress(OSError):
        if root.metadata.exists():
            (probe := partial_path(root.spill / "probe")).touch()
            probe.unlink()
            return True
    return False


def _words(query: str) -> set[str]:
    """What could name a view. A column of such a name costs only a needless check."""
    return {*re.findall(r"\w+", query.lower()), *re.findall(r"[\w-]+", query.lower())}


def _names(result: duckdb.DuckDBPyRelation) -> tuple[str, ...]:
    """The columns' names, made distinct as DuckDB makes them in a file."""
    names: list[str] = []
    for column in result.columns:
        name, number = column, 0
        while name.lower() in map(str.lower, names):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return tuple(names)


def _fetch(result: duckdb.DuckDBPyRelation, limit: int) -> dict[str, Any]:
    rows, names = result.limit(limit + 1).fetchall(), _names(result)
    records = tuple(dict(zip(names, row, strict=True)) for row in rows[:limit])
    return {"records": records, "row_count": len(records), "truncated": len(rows) > limit}


def _copy(
    connection: duckdb.DuckDBPyConnection, result: duckdb.DuckDBPyRelation, path: Path, kind: str
) -> int:
    cells = []
    for place, (name, sql_type) in enumerate(zip(_names(result), result.types, strict=True), 1):
        value = f"to_json(#{place})" if kind == "csv" and sql_type.id in _NESTED else f"#{place}"
        cells.append(f"{value} AS {identifier(name)}")
    connection.register("the result", result)
    copy = f'COPY (SELECT {", ".join(cells)} FROM "the result") TO {literal(path)}'
    ((count,),) = connection.execute(f"{copy} ({_COPY_OPTIONS[kind]}, USE_TMP_FILE false)").fetchall()
    return int(count)


def _explained(error: duckdb.Error, views: Views, datasets: list[str]) -> SnapshotError:
    text = str(error).strip()
    if refusal := next((reason for reason in views.refused.values() if reason in text), None):
        return StaleIndexError(refusal)
    if isinstance(error, duckdb.OutOfMemoryException):
        return LimitError(
            f"{text.splitlines()[0]}\nSelect fewer columns, raise --max-memory-mb, or lower --workers."
        )
    if "No space left" in text:
        return LimitError(f"{text}. Free some disk space and run the same command again.")
    if isinstance(error, duckdb.IOException) and str(views.root.parquet) in text:
        return SnapshotError(f"{text}\nUnless an update is under way, run `verify_convert` and then `all`.")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
        return InputError(f"{text}\nThe views are {', '.join(datasets)}, and each with _raw after it.")
    return InputError(text)
