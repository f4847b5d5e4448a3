"""Reports and errors as Dagster shows them."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from snapshot_assets.core import progress
from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.core.report import Report
from snapshot_assets.state.shrink import ShrinkError

MOST_LINES = 30
PREVIEW_ROWS = 5
MOST_CELL_CHARACTERS = 200

Metadata = dict[str, Any]


def report_metadata(report: Report) -> Metadata:
    """The figures, detail and warnings of a report."""
    metadata: Metadata = dict(report.figures())
    if rows := report.rows():
        metadata["Detail"] = table(rows)
    if report.warnings:
        metadata["Warnings"] = lines(report.warnings)
    return metadata


def require_ok(report: Report) -> None:
    """Fail the step with the report's problems, if it has any."""
    if not report.ok:
        raise dg.Failure(lines(report.problems), metadata=report_metadata(report), allow_retries=False)


def lines(texts: Sequence[str]) -> str:
    more = [f"… and {len(texts) - MOST_LINES:,} more."] if len(texts) > MOST_LINES else []
    return "\n".join([*texts[:MOST_LINES], *more])


def table(rows: Sequence[Mapping[str, object]]) -> dg.MetadataValue[Any]:
    """The first rows as a table whose cells the UI shows as plain text."""
    records = [
        dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows[:MOST_LINES]
    ]
    columns = [dg.TableColumn(name) for name in (rows[0] if rows else ())]
    return dg.MetadataValue.table(records, schema=dg.TableSchema(columns))


def _cell(value: object) -> str:
    return "" if value is None else str(value)[:MOST_CELL_CHARACTERS]


def plain(text: str) -> str:
    """Text for a description, which some pages read as Markdown: it can hold no link, image or tag."""
    return re.sub(r"([\[<])", r"\\\1", text)


class _ToRunLog(logging.Handler):
    def __init__(self, log: logging.Logger) -> None:
        super().__init__()
        self.log = log

    def emit(self, record: logging.LogRecord) -> None:
        self.log.log(record.levelno, record.getMessage())


@contextmanager
def library_call(log: logging.Logger) -> Iterator[None]:
    """Send the library's log lines to `log`, and turn its errors into failures that name the remedy."""
    handler, level = _ToRunLog(log), progress.log.level
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    try:
        yield
    except ShrinkError as error:
        remedy = "In Dagster, materialize `release` with the run config `accept_shrink: true`."
        raise dg.Failure(f"{error} {remedy}", allow_retries=False) from None
    except (SnapshotError, OSError) as error:
        raise dg.Failure(explain(error), allow_retries=False) from None
    finally:
        progress.log.removeHandler(handler)
        progress.log.setLevel(level)


def preview(path: Path, columns: Sequence[str]) -> dg.MetadataValue[Any]:
    """The first rows of a Parquet file, in those of the columns that it has."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        present = [name for name in columns if name in file.schema_arrow.names]
        first = next(file.iter_batches(PREVIEW_ROWS, columns=present, use_threads=False), None)
    return table(first.to_pylist() if first else [])
