"""The commands that run Dagster."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

EXISTING_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command("demo")
@click.option("--root-dir", type=options.FOLDER, default="demo", show_default=True, help="A folder to make.")
@options.reporting
def demo(root_dir: Path) -> "Report":
    """Run the whole asset graph on a small synthetic release, offline.

    What it leaves is an ordinary root, with a reference file (included.ris) and its snowball.

    \b
    Example:
      snapshot-assets demo
    """
    from snapshot_assets.defs.demo import demo

    return demo(root_dir)


@click.command("ui")
@options.root_dir
@options.datasets
@options.source_format
@options.columns
@click.option("--source", help="s3://openalex, or a folder that holds data/.  [default: none, so no network]")
@click.option("--endpoint-url", help="The address of another S3 server.")
@click.option("--aws-profile", help="Sign requests with this AWS profile.")
@click.option(
    "--discard-raw/--no-discard-raw", default=None, help="Remove each raw file once it is verified."
)
@click.option("--keep", type=options.POSITIVE, help="Keep this many releases.  [default: as stored, or 1]")
@click.option("--watch/--no-watch", default=None, help="Start with the release sensor switched on.")
@click.option(
    "--poll-seconds",
    type=options.POSITIVE,
    help="Between looks for a new release.  [default: 3600 for S3, 60 for a folder]",
)
@options.profile
@options.split_size
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="On 127.0.0.1.")
@click.option("--definitions", type=EXISTING_FILE, help="A Python file that adds your own assets.")
@click.option("--instance-config", type=EXISTING_FILE, help="Keys that replace those of our dagster.yaml.")
@click.pass_context
def ui(
    ctx: click.Context, /, port: int, definitions: Path | None, instance_config: Path | None, **flags: Any
) -> None:
    """Start the Dagster UI and daemon on this machine only. Ctrl-C stops both.

    Runs, partitions and sensor states are kept in the root. A flag that is left out is read from its
    variable, such as SNAPSHOT_ASSETS_SOURCE, and failing that keeps the value that the root stores. Only a
    source that is given is used.

    \b
    Examples:
      snapshot-assets ui --root-dir demo
      snapshot-assets ui --root-dir /data/openalex --source s3://openalex --watch
    """
    from snapshot_assets.cli import render
    from snapshot_assets.defs.server import serve, settings_from

    given = {
        name: os.fspath(value) if isinstance(value, Path) else value
        for name, value in flags.items()
        if ctx.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
    }
    given["root"] = given.pop("root_dir", None)
    with render.activity(to_stderr=False):
        serve(*settings_from(given), port, definitions, instance_config)
