"""Options that several commands share, and the wrapper that prints a command's report."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.machine import LEAST_WORKER_MB

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

SETTINGS_FILE = Path("openalex-snapshot.yaml")
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
POSITIVE = click.IntRange(min=1)


class _Size(click.ParamType[int]):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from snapshot_assets.core.settings import parse_size

        try:
            return parse_size(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


def _known_profile(ctx: click.Context, _: click.Parameter, name: str) -> str:
    """Only here is it known that a name came from the settings file."""
    if ctx.get_parameter_source("profile") is click.ParameterSource.DEFAULT_MAP:
        from snapshot_assets.mirror.profiles import known_profiles

        if name not in (known := known_profiles(ctx.params.get("performance_config"))):
            file = ctx.find_root().params.get("config") or SETTINGS_FILE
            raise InputError(f"{file}: `{ctx.info_name}.profile`: {name!r} is not one of {', '.join(known)}.")
    return name


def together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


root_dir = click.option(
    "--root-dir",
    type=FOLDER,
    default=".",
    envvar="SNAPSHOT_ASSETS_ROOT",
    show_default=True,
    help="The folder that holds the mirror.",
)
datasets = click.option(
    "--dataset",
    "datasets",
    multiple=True,
    help="A dataset, such as works. Repeatable.  [default: all]",
)
release = click.option(
    "--release", metavar="NAME", help="Read this kept release.  [default: the current one]"
)
source_format = click.option(
    "--source-format",
    type=click.Choice(["jsonl", "parquet"], case_sensitive=False),
    help="Which raw files to use. Fixed at a dataset's first conversion.  "
    "[default: jsonl, or parquet for works with fewer --columns]",
)
performance_config = click.option(
    "--performance-config",
    type=FILE,
    is_eager=True,
    callback=lambda ctx, _, value: value or ctx.find_root().params.get("performance_config"),
    help="Your own profiles.  [default: ./openalex-snapshot.performance.yaml]",
)
profile = together(
    click.option(
        "--profile", default="auto", callback=_known_profile, show_default=True, help="A performance profile."
    ),
    performance_config,
    click.option("--workers", type=POSITIVE, help="One flat pass with this many workers."),
    click.option(
        "--max-memory-mb",
        type=click.IntRange(min=LEAST_WORKER_MB),
        help="Memory for each worker, in every stratum.",
    ),
)
columns = click.option(
    "--columns",
    metavar="SET",
    help="What to keep of works: graph, screening, all, or columns a,b.c  [default: the root's, or all]",
)
split_size = click.option(
    "--split-size",
    type=_Size(),
    help="Write numbered Parquet files for raw files above this size, such as 256mb.  "
    "[default: the root's, or 0]",
)
accept_shrink = click.option(
    "--accept-shrink", is_flag=True, help="Go on with a release that is older or much smaller than the last."
)
prune = click.option(
    "--prune", is_flag=True, help="With no manifest, remove the Parquet of raw files that have gone."
)


def reporting(command: Callable[..., "Report"], prints_rows: bool = False) -> Callable[..., None]:
    """Show progress, add `--json`, print the returned report, and exit with 1 unless all went well.

    With `prints_rows`, no log line goes to standard output.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
    @functools.wraps(command)
    def run(as_json: bool, **arguments: Any) -> None:
        from snapshot_assets.cli import render

        with render.activity(to_stderr=as_json or prints_rows):
            report = command(**arguments)
        render.show(report, as_json)
        if not report.ok:
            sys.exit(1)

    return run
