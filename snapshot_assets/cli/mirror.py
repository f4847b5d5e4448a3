"""all, status, download and verify_download."""

from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options
from snapshot_assets.core.text import SOURCE_FORMS

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report


def _not_empty(ctx: click.Context, option: click.Parameter, source: str | None) -> str | None:
    """An unset variable in a cron line must not switch the download off, or to another source."""
    if source == "":
        raise click.BadParameter(f"it is empty. Give {SOURCE_FORMS}")
    return source


def _source(without: str) -> options.Decorator:
    return options.together(
        click.option(
            "--source", metavar="SOURCE", callback=_not_empty, help=f"{SOURCE_FORMS}  [default: {without}]"
        ),
        click.option(
            "--endpoint-url", metavar="URL", help="Another S3 server.  [default: $AWS_ENDPOINT_URL]"
        ),
        click.option("--aws-profile", metavar="NAME", help="Sign requests with it.  [default: anonymous]"),
        options.source_format,
    )


_update = options.together(
    options.columns,
    click.option(
        "--discard-raw/--no-discard-raw",
        default=None,
        help="Remove each raw file once its Parquet is verified. Needs --source.  [default: the root's]",
    ),
    options.accept_shrink,
    click.option("--dry-run", is_flag=True, help="Show the plan and write nothing."),
)


@click.command("all")
@options.root_dir
@options.datasets
@_source("no download")
@_update
@click.option(
    "--retry",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    help="Passes that repair failed files.",
)
@click.option("--deep", is_flag=True, help="Verify every record of the files that are converted.")
@click.option(
    "--allow-partial", is_flag=True, help="Index a dataset although some of its files are not verified."
)
@options.profile
@options.split_size
@options.prune
@click.option("--keep", type=options.POSITIVE, help="Releases to keep.  [default: the root's, or 1]")
@options.reporting
def run_all(**arguments: Any) -> "Report":
    """Convert, verify, repair and index. With --source, download first.

    \b
    Examples:
      snapshot-assets all --root-dir /data
      snapshot-assets all --root-dir /data --source s3://openalex --discard-raw
      snapshot-assets all --root-dir ~/openalex --source s3://openalex --dataset works --columns graph
    """
    from snapshot_assets.mirror.pipeline import run_all

    return run_all(**arguments)


@click.command("status")
@options.root_dir
@options.datasets
@click.option(
    "--check", is_flag=True, help="Exit with 1 if the mirror is failed, stuck or behind its source."
)
@_source("what the last update saw")
@options.reporting
def status(**arguments: Any) -> "Report":
    """Show whether a mirror is current, and the next command to run.

    \b
    Examples:
      snapshot-assets status --root-dir /data
      snapshot-assets status --root-dir /data --check --source s3://openalex
    """
    from snapshot_assets.mirror.status import status

    return status(**arguments)


@click.command("download")
@options.root_dir
@options.datasets
@_source("the root's, or s3://openalex")
@_update
@click.option(
    "--workers", type=options.POSITIVE, help="Files at once.  [default: 8; with --discard-raw, auto]"
)
@options.reporting
def download(**arguments: Any) -> "Report":
    """Fetch a release's new and changed files.

    It states the size first, and resumes where it was stopped.

    \b
    Examples:
      snapshot-assets download --root-dir /data --dry-run
      snapshot-assets download --root-dir /data --dataset works
    """
    from snapshot_assets.mirror.download import download

    return download(**arguments)


@click.command("verify_download")
@options.root_dir
@options.datasets
@_source("compare with no source")
@click.option("--quick", is_flag=True, help="Do not inflate a file whose hash is as it was downloaded.")
@click.option("--workers", type=options.POSITIVE, help="Files at once.  [default: the usable cores]")
@options.reporting
def verify_download(**arguments: Any) -> "Report":
    """Check the raw files against their manifests.

    The next download replaces those that fail. With --source, it also checks that the source has
    nothing newer.

    \b
    Example:
      snapshot-assets verify_download --root-dir /data
    """
    from snapshot_assets.mirror.download import verify_download

    return verify_download(**arguments)
