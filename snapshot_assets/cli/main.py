"""The `snapshot-assets` command."""

import atexit
import gc
import importlib
import io
import os
import sys
from pathlib import Path

import click

from snapshot_assets.cli.options import SETTINGS_FILE
from snapshot_assets.core.errors import EXPLAINED, explain
from snapshot_assets.core.remedies import SHELL, worded_by
from snapshot_assets.core.text import printable

# Each module here imports the library inside its commands, so that `--help` is instant.
COMMANDS = {
    "demo": "dagster",
    "ui": "dagster",
    "all": "mirror",
    "status": "mirror",
    "download": "mirror",
    "verify_download": "mirror",
    "convert": "convert",
    "verify_convert": "convert",
    "schema": "convert",
    "config": "convert",
    "index": "index",
    "verify_index": "index",
    "releases": "releases",
    "diff": "releases",
    "sql": "sql",
    "extract": "index",
    "snowball": "snowball",
    "export": "review",
    "serve": "serve",
    "check_services": "snowball",
    "preprocess": "opencitations",
}


def _load(name: str) -> click.Command:
    module = importlib.import_module(f"snapshot_assets.cli.{COMMANDS[name]}")
    return next(c for c in vars(module).values() if isinstance(c, click.Command) and c.name == name)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            with worded_by(SHELL):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except EXPLAINED as error:
            with worded_by(SHELL):
                raise click.ClickException(printable(explain(error), keep="\n")) from None
        except UnicodeEncodeError as error:
            if error.encoding == "utf-8":
                raise
            raise click.ClickException(
                f"{error.object[:200]!r} does not fit this system's encoding. Set PYTHONUTF8=1."
            ) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept.", err=True)
            sys.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="snapshot-assets")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Defaults for each command's flags.  [default: ./openalex-snapshot.yaml]",
)
@click.option(
    "--performance-config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Your own profiles.  [default: ./openalex-snapshot.performance.yaml]",
)
@click.pass_context
def main(ctx: click.Context, config: Path | None, performance_config: Path | None) -> None:
    """Own a copy of OpenAlex and search its citations.

    Start with `snapshot-assets demo`.
    """
    # Redirected output has a code page on Windows, and titles come in every script.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    # NumPy would start a spinning thread for each core, and nothing here multiplies matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Collecting less saves a tenth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if config or SETTINGS_FILE.exists():
        from snapshot_assets.cli.defaults import read_defaults

        ctx.default_map = read_defaults(
            config or SETTINGS_FILE, ctx, {name: _load(name) for name in COMMANDS}
        )
