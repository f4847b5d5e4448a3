"""convert, verify_convert, schema and config."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report


@click.command("convert")
@options.root_dir
@options.datasets
@options.profile
@click.option(
    "--input-file", "input_files", multiple=True, type=options.FILE, help="Only this raw file. Repeatable."
)
@options.columns
@options.split_size
@click.option(
    "--auto-repair",
    type=bool,
    default=True,
    is_flag=False,
    flag_value="true",
    show_default=True,
    help="Convert again what verify_convert flagged.",
)
@options.source_format
@options.accept_shrink
@options.prune
@options.reporting
def convert(**arguments: Any) -> "Report":
    """Convert raw files to Parquet, and mend what failed verification.

    Example: snapshot-assets convert --root-dir /data --dataset works
    """
    from snapshot_assets.mirror import convert as run

    return run.convert(**arguments)


@click.command("verify_convert")
@options.root_dir
@options.datasets
@click.option("--deep", is_flag=True, help="Compare every record with its source, not a sample.")
@options.profile
@options.reporting
def verify_convert(**arguments: Any) -> "Report":
    """Hold each Parquet file against facts from its source.

    Example: snapshot-assets verify_convert --root-dir /data --deep
    """
    from snapshot_assets.mirror import convert as run

    return run.verify_convert(**arguments)


@click.command("schema")
@options.root_dir
@options.datasets
@click.option("--adopt", is_flag=True, help="Make columns of new fields, by rewriting the Parquet.")
@options.profile
@options.reporting
def schema(**arguments: Any) -> "Report":
    """Show each dataset's columns, and the values that have none.

    Example: snapshot-assets schema --root-dir /data --dataset works --adopt
    """
    from snapshot_assets.mirror import schema as drift

    return drift.schema(**arguments)


@click.command("config")
@click.option(
    "--create-profiles", is_flag=True, help="Write a performance file with a profile for this host."
)
@click.option("--stdout", is_flag=True, help="Print that file instead of writing it.")
@click.option("--overwrite", is_flag=True, help="Replace an existing performance file.")
@click.option("--list-profiles", is_flag=True, help="List the built-in profiles and your own. The default.")
@options.performance_config
@options.reporting
def config(
    create_profiles: bool, stdout: bool, overwrite: bool, list_profiles: bool, performance_config: Path | None
) -> "Report":
    """Create and list performance profiles.

    Example: snapshot-assets config --create-profiles --stdout
    """
    from snapshot_assets.mirror import profile_file

    if create_profiles and list_profiles:
        raise click.UsageError("Give --create-profiles or --list-profiles, not both.")
    if create_profiles:
        return profile_file.create_profiles(performance_config, write=not stdout, overwrite=overwrite)
    return profile_file.list_profiles(performance_config)
