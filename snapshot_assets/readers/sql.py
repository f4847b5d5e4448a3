"""`sql` and `connect`, for a root of any age."""

from typing import TYPE_CHECKING, Any, BinaryIO

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.query import views
from snapshot_assets.query.cautions import caution
from snapshot_assets.query.sql import run_query
from snapshot_assets.readers import converted_files, open_release

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def sql(
    root_dir: StrPath,
    query: str,
    output: StrPath | BinaryIO | None = None,
    *,
    release: str | None = None,
    arrow: bool = False,
    **options: Any,
) -> Any:
    """Run a query, and return a report whose `records` are its rows. With `arrow`, return a `pyarrow.Table`.

    With `output`, the rows stream to that file instead. The other options are `datasets`, `format`,
    `overwrite`, `limit`, `workers` and `max_memory_mb`.
    """
    if arrow and output:
        raise InputError(f"Give {option('arrow', True)} or {option('output')}, not both.")
    unpublished = None if release else converted_files
    opened = open_release(root_dir, release)
    report, table = run_query(opened, query, output, arrow=arrow, unpublished=unpublished, **options)
    if table is None:
        return report
    caution(report.warnings, report.partial)
    return table


def connect(
    root_dir: StrPath,
    release: str | None = None,
    *,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> "DuckDBPyConnection":
    """A DuckDB connection with the views of one release, which it keeps until it is closed."""
    opened = open_release(root_dir, release)
    connection, made = views.connect(opened, workers, max_memory_mb, None if release else converted_files)
    caution(made.warnings, made.labels.get("partial"))
    return connection
