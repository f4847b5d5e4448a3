"""The `serve` command."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from snapshot_assets.cli import options
from snapshot_assets.core.machine import LEAST_WORKER_MB


def _has_a_desktop() -> bool:
    """Whether a person is at this terminal, with a screen. Elsewhere a text browser would take it over."""
    screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    return sys.stdout.isatty() and bool(screen) and "SSH_CONNECTION" not in os.environ


@click.command("serve")
@click.option(
    "--root-dir",
    type=options.FOLDER,
    envvar="SNAPSHOT_ASSETS_ROOT",
    help="Search this mirror, which is only read. Without it, searches ask the API.",
)
@click.option("--endpoint", metavar="URL", help="The API to ask.  [default: https://api.openalex.org]")
@click.option(
    "--fetch-abstracts", is_flag=True, help="Ask the API for abstracts that the mirror does not keep."
)
@click.option(
    "--reviews-dir", type=options.FOLDER, default="reviews", show_default=True, help="Where reviews are kept."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs a password in SNAPSHOT_ASSETS_PASSWORD.",
)
@click.option(
    "--server-name",
    metavar="NAME",
    multiple=True,
    help="A name by which others reach the page, such as a reverse proxy's. Needs the password. Repeatable.",
)
@click.option(
    "--max-memory-mb",
    type=click.IntRange(min=LEAST_WORKER_MB),
    help="Memory for all searches together.  [default: three quarters of the machine's]",
)
@click.option(
    "--open/--no-open",
    "open_browser",
    default=_has_a_desktop,
    help="Open the page in your browser.  [default: where there is a screen]",
)
def serve(
    root_dir: Path | None,
    endpoint: str | None,
    fetch_abstracts: bool,
    host: str,
    server_name: tuple[str, ...],
    **settings: Any,
) -> None:
    """Start the reviewer's web page: drop a file, search, screen and continue.

    \b
    Examples:
      snapshot-assets serve
      snapshot-assets serve --root-dir demo
    """
    from snapshot_assets.hosting.source import SearchSource
    from snapshot_assets.web import server

    access = server.Access.of(host, server_name)
    server.serve(
        SearchSource.of(root_dir, endpoint, fetch_abstracts), access, announce=click.echo, **settings
    )
