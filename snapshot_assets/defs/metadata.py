"""Reports and errors as Dagster shows them."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from snapshot_assets.core import progress
from snapshot_assets.core.errors import EXPLAINED, explain
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import worded_by
from snapshot_assets.core.report import Report
from snapshot_assets.defs.wording import DAGSTER
from snapshot_assets.mirror import alerts

MOST_LINES = 30
PREVIEW_ROWS = 5
MOST_CELL_CHARACTERS = 200

Metadata = dict[str, Any]


def report_metadata(report: Report) -> Metadata:
    """The figures, detail and warnings of a report."""
    figures = report.figures().items()
    metadata: Metadata = {
        name: round(value, 2) if isinstance(value, float) else value for name, value in figures
    }
    if rows := report.rows():
        metadata["Detail"] = table(rows)
    if report.warnings:
        metadata["Warnings"] = lines(report.warnings)
    return metadata


def latest_metadata(instance: dg.DagsterInstance, asset: dg.AssetKey) -> Metadata:
    """The values that an asset's latest materialization shows."""
    latest = instance.get_latest_materialization_event(asset)
    made = latest.asset_materialization if latest else None
    return {label: entry.value for label, entry in made.metadata.items()} if made else {}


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
    value = round(value, 2) if isinstance(value, float) else value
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
    """Send the library's log lines to `log`, word its remedies for Dagster, and make its errors failures."""
    handler, level = _ToRunLog(log), progress.log.level
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    try:
        with worded_by(DAGSTER), progress.told_in_lines(log.info):
            try:
                yield
            except EXPLAINED as error:
                problem = explain(error)
            else:
                return
        # Raised out here, since Dagster would show the first error's traceback too.
        raise dg.Failure(problem, allow_retries=False) from None
    finally:
        progress.log.removeHandler(handler)
        progress.log.setLevel(level)


@contextmanager
def tick(context: dg.SensorEvaluationContext, sensor: str, root: Root) -> Iterator[None]:
    """A sensor's call of the library. An error fails the tick, and the first of a series is alerted to."""
    try:
        with library_call(context.log):
            yield
    except Exception as error:
        alerts.post_once(root, sensor, f"The ticks of {sensor} fail", [str(error)])
        raise
    alerts.resolved(root, sensor)


def preview(path: Path, columns: Sequence[str]) -> dg.MetadataValue[Any]:
    """The first rows of a Parquet file, in those of the columns that it has."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        present = [name for name in columns if name in file.schema_arrow.names]
        first = next(file.iter_batches(PREVIEW_ROWS, columns=present, use_threads=False), None)
    return table(first.to_pylist() if first else [])
