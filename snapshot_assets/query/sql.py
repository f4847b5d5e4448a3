"""`sql`: runs a query over a release's views, and returns, writes or streams its result."""

import glob
import re
import time
from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, cast

import duckdb
import msgspec

from snapshot_assets.core.duck import connect
from snapshot_assets.core.errors import InputError, LimitError, SnapshotError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.publish import placing
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.index.release import Release
from snapshot_assets.index.view_queries import FLAT_VIEWS, VIEWS_OF_WORKS
from snapshot_assets.query.outputs import (
    column_names,
    copy_result,
    format_of,
    refuse_to_replace,
    stream_result,
)
from snapshot_assets.query.views import Unpublished, Views, attach, duckdb_config

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_CHARACTERS = 200
_SHORT_ID = re.compile(
    r"id\"?\s*(?:=|in\s*[(\[])\s*'([a-z]\d+)'|\"(?:from|to)\"\s*=\s*'(w\d+)'", re.IGNORECASE
)


class SqlReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = ""
    may_be_wide: ClassVar[bool] = True

    release: str | None = None
    partial: str | None = None
    columns: tuple[str, ...] = ()
    records: tuple[dict[str, Any], ...] = ()
    """The result, unless it was written to `output`."""
    row_count: int = 0
    truncated: bool = False
    """Whether the query has more rows than the `limit` that was given."""
    output: str | None = None
    seconds: float = 0.0

    def as_dict(self) -> dict[str, object]:
        # JSON has no NaN, and msgspec writes null for it.
        return dict(msgspec.json.decode(msgspec.json.encode(super().as_dict())))

    @property
    def was_streamed(self) -> bool:
        return self.output == "-"

    def figures(self) -> dict[str, Figure]:
        return {"Output": self.output, "Rows": self.row_count, "Seconds": self.seconds} if self.output else {}

    def rows(self) -> list[dict[str, Figure]]:
        return [{name: _as_text(value) for name, value in record.items()} for record in self.records]

    def notes(self) -> list[str]:
        empty = [] if self.output or self.row_count else ["No rows."]
        return [*empty, *([f"Release {self.release}"] if self.release else [])]


def _as_text(value: object) -> str:
    if isinstance(value, list | dict | bool):
        value = msgspec.json.encode(value, enc_hook=str).decode()
    text = "" if value is None else str(value)
    return text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…"


def run_query(
    release: Release,
    query: str,
    output: StrPath | BinaryIO | None = None,
    *,
    datasets: Iterable[str] = (),
    format: str | None = None,
    overwrite: bool = False,
    limit: int | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
    arrow: bool = False,
    unpublished: Unpublished | None = None,
) -> tuple[SqlReport, "pa.Table | None"]:
    """The report, and with `arrow`, the table that then holds the rows."""
    started = time.perf_counter()
    if re.search("[\ud800-\udfff]", query):
        raise InputError("The query is not UTF-8. Save it, or set the terminal, in that encoding.")
    if format and not output:
        raise InputError(f"{option('format')} is the format of {option('output')}. Give that too.")
    target = Path(output).expanduser() if isinstance(output, str | PathLike) and output else None
    if target:
        kind = format_of(target, format)
        refuse_to_replace(target, release.root, overwrite)
    words, views = _words(query), Views(release)
    try:
        with connect(duckdb_config(release.root, workers, max_memory_mb)) as connection, ExitStack() as stack:
            *before, last = connection.extract_statements(query) or _no_query()
            # Making every view takes longer than a small query.
            listing = words & {"show", "information_schema", "duckdb_views", "duckdb_columns"}
            views = attach(
                connection, release, datasets, words=None if listing else words, unpublished=unpublished
            )
            with phase("Running the query"):
                for statement in before:
                    connection.execute(statement)
                result = connection.sql(_without_end(last.query))
                if result is None:
                    result = connection.sql("SELECT true AS success LIMIT 0")
                facts: dict[str, Any] = {"columns": column_names(result)}
                if target:
                    path = stack.enter_context(placing(target, overwrite))
                    count = copy_result(connection, result, path, kind, views.labels)
                    facts |= {"output": str(target), "row_count": count}
                elif output:
                    count = stream_result(connection, result, cast(BinaryIO, output), format or "csv")
                    facts |= {"output": "-", "row_count": count}
                else:
                    facts |= _fetch(result, limit, arrow)
            views.confirm()  # before the output takes its name
    except duckdb.Error as error:
        views.confirm()
        raise explained(error, views) from None
    warnings = views.warnings.copy()
    if facts.get("truncated"):
        warnings.append(f"Only the first {limit:,} rows are shown. {option('output')} writes them all.")
    if (short := _SHORT_ID.search(query)) and "short_id" not in words:
        typed = short[1] or short[2]
        warnings.append(f"IDs are stored as URLs, so none equals '{typed}'. Write full_id('{typed}').")
    seconds = round(time.perf_counter() - started, 2)
    table = facts.pop("table", None)
    facts |= views.labels
    report = SqlReport(seconds=seconds, warnings=tuple(warnings), **facts)
    return report, None if table is None else table.replace_schema_metadata(views.labels)


def _no_query() -> list[Any]:
    raise InputError('The query is empty. Try "SELECT count(*) FROM works".')


def _without_end(statement: str) -> str:
    """Cut off the semicolon: it becomes a subquery, where one before a closing comment would be an error."""
    text = statement.encode()  # a token's place counts bytes
    return text[: next((at for at, _ in duckdb.tokenize(statement) if text[at] == ord(";")), None)].decode()


def _words(query: str) -> set[str]:
    """What could name a view. A column of such a name costs only a needless view."""
    return {*re.findall(r"\w+", query.lower()), *re.findall(r"[\w-]+", query.lower())}


def _fetch(result: duckdb.DuckDBPyRelation, limit: int | None, arrow: bool) -> dict[str, Any]:
    names, asked = column_names(result), result if limit is None else result.limit(limit + 1)
    rows: Any = asked.to_arrow_table() if arrow else asked.fetchall()
    kept = rows[:limit]
    facts = {"row_count": len(kept), "truncated": len(rows) > len(kept)}
    if arrow:
        return facts | {"table": kept.rename_columns(list(names))}
    return facts | {"records": tuple(dict(zip(names, row, strict=True)) for row in kept)}


def explained(error: duckdb.Error, views: Views) -> SnapshotError:
    """One of our errors for one of DuckDB's, with a remedy where there is one."""
    text = str(error).strip()
    if refusal := next((reason for reason in views.refused.values() if str(reason) in text), None):
        return copy(refusal)  # its traceback would hold `views`, which holds it, and so the release
    if isinstance(error, duckdb.OutOfMemoryException):
        return LimitError(
            f"{text.splitlines()[0]}\nSelect fewer columns, raise {option('max_memory_mb')}, "
            f"or lower {option('workers')}."
        )
    if "No space left" in text:
        return LimitError(f"{text}. Free some disk space and run the same command again.")
    for published in views.sources.values():
        if str(published.parquet) in text or glob.escape(str(published.parquet)) in text:
            return SnapshotError(f"{text}\n{published.repair_advice()}")
        if isinstance(error, duckdb.BinderException):
            names = re.findall(r'(?:column|named|key) "(\w+)"', text.splitlines()[0])
            flat = [FLAT_VIEWS[view].columns for view in views.sources if view in FLAT_VIEWS]
            names = [*(columns[name] for name in names for columns in flat if name in columns), *names[:1]]
            if advice := next(filter(None, map(published.widening_advice, names)), None):
                return InputError(f"{text.splitlines()[0]}\n{advice}")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
        more = f" Works also have {', '.join(VIEWS_OF_WORKS)}." if "works" in views.datasets else ""
        return InputError(
            f"{text}\nThe views are {', '.join(views.datasets)}, and each with _raw after it.{more}"
        )
    return InputError(text)
