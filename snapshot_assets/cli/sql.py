"""`sql`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

SHOWN_ROWS = 1000
duckdb_limits = options.together(
    click.option("--workers", type=options.POSITIVE, help="DuckDB's threads.  [default: the usable cores]"),
    click.option(
        "--max-memory-mb", type=options.POSITIVE, help="DuckDB's limit.  [default: half of the memory]"
    ),
)


@click.command("sql")
@click.argument("query", required=False)
@options.root_dir
@options.release
@options.datasets
@click.option("--output", type=options.FILE, help="Write the result to a .parquet, .csv or .jsonl file.")
@click.option(
    "--format",
    type=click.Choice(["parquet", "csv", "jsonl"], case_sensitive=False),
    help="Without --output, csv and jsonl stream to standard output.  [default: from the name of --output]",
)
@click.option("--overwrite", is_flag=True, help="Replace --output if it exists.")
@click.option(
    "--limit", type=options.POSITIVE, help=f"Rows to show.  [default: {SHOWN_ROWS}; with --json, all]"
)
@duckdb_limits
@partial(options.reporting, prints_rows=True)
def sql(query: str | None, root_dir: Path, output: Path | None, limit: int | None, **rest: Any) -> "Report":
    """Query the mirror with DuckDB. Without QUERY, or with -, it is read from standard input.

    IDs are URLs, so write full_id('W1') for a short one. Each dataset is a view with one record per ID, and
    <dataset>_raw has every converted row. Works also have the flat views citations, authorships,
    affiliations, locations and work_topics.

    \b
    Examples:
      snapshot-assets sql "SELECT title FROM works WHERE id = full_id('W2741809807')" --root-dir /data
      snapshot-assets sql "SELECT id, doi FROM works" --root-dir /data --output dois.parquet
      snapshot-assets sql --root-dir /data --format csv < query.sql > result.csv
    """
    from snapshot_assets.readers.sql import sql

    as_json = click.get_current_context().params["as_json"]
    streams = output == Path("-") or (rest["format"] and not output)
    if streams and as_json:
        raise click.UsageError("The rows and --json cannot both go to standard output. Give --output a file.")
    if query is None and sys.stdin.isatty():
        raise click.UsageError('Give a query, such as "SELECT count(*) FROM works".')
    if query in (None, "-"):
        content = sys.stdin.buffer.read()
        try:
            query = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError:
            raise click.UsageError("The query is not UTF-8. Save it in that encoding.") from None
    shown = limit or (None if as_json else SHOWN_ROWS)
    report: Report = sql(root_dir, query, sys.stdout.buffer if streams else output, limit=shown, **rest)
    return report
