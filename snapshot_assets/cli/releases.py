"""`releases` and `diff`."""

from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options
from snapshot_assets.cli.sql import duckdb_limits

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report


@click.command("releases")
@options.root_dir
@click.option("--use", metavar="NAME", help="Make this kept release the current one.")
@click.option("--drop", metavar="NAME", help="Remove this release, to free its space.")
@options.reporting
def releases(**arguments: Any) -> "Report":
    """List the kept releases, roll back to one, or drop one.

    `all --keep N` sets how many are kept. A copy of a release's folder is a whole read-only mirror.

    \b
    Examples:
      snapshot-assets releases --root-dir /data
      snapshot-assets releases --root-dir /data --use 2026-03-25
    """
    from snapshot_assets.readers.releases import releases

    return releases(**arguments)


@click.command("diff")
@click.argument("old")
@click.argument("new")
@options.root_dir
@options.datasets
@click.option("--output", type=options.FILE, help="A .parquet, .csv or .jsonl file.  [default: only count]")
@click.option(
    "--format",
    type=click.Choice(["parquet", "csv", "jsonl"], case_sensitive=False),
    help="The format of --output.  [default: from its name]",
)
@click.option("--overwrite", is_flag=True, help="Replace --output if it exists.")
@duckdb_limits
@options.reporting
def diff(**arguments: Any) -> "Report":
    """List the records that differ between two kept releases.

    Each row has an id, and its change: added, removed or changed.

    \b
    Example:
      snapshot-assets diff 2026-03-25 2026-06-25 --root-dir /data --output changes.parquet
    """
    from snapshot_assets.readers.releases import diff

    return diff(**arguments)
