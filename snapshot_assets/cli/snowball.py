"""The `snowball` command. Its flags come from the library's list of options."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options
from snapshot_assets.core.remedies import SHELL
from snapshot_assets.snowball.options import Option, described

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

_METAVARS = {"from_year": "YEAR", "to_year": "YEAR", "endpoint": "URL", "duckdb_config": "NAME=VALUE"}


def _flag(one: Option) -> options.Decorator:
    """A flag that is left out gives None, so that the library knows it to be unset."""
    flag, text = SHELL.option(one.name), one.help + " Repeatable." * one.many
    kind: Any = one.kind
    if one.choices:
        kind = click.Choice(one.choices, case_sensitive=False)
    elif one.path:
        kind = click.Path(file_okay=one.path != "folder", dir_okay=one.path != "file", path_type=Path)
    if one.default:
        text += f"  [default: {'yes' if one.default is True else one.default}]"
    switch: dict[str, Any] = {"is_flag": True, "default": None} if one.kind is bool else {}
    return click.option(
        f"{flag}/{SHELL.option(one.name, False)}" if one.default is True else flag,
        one.name,
        type=kind,
        multiple=one.many,
        required=one.name == "output",
        envvar="SNAPSHOT_ASSETS_ROOT" if one.name == "snapshot" else None,
        metavar=_METAVARS.get(one.name),
        help=text,
        **switch,
    )


@click.command("snowball")
@click.argument("keypapers", nargs=-1, metavar="[KEYPAPER]...")
@options.together(*(_flag(one) for one in described() if one.name != "keypapers"))
@options.reporting
def snowball(**arguments: Any) -> "Report":
    """Find what cites some keypapers, and what they cite.

    A KEYPAPER is an OpenAlex ID, a DOI or a PMID (pmid:123). OpenAlex's API takes its key from
    OPENALEX_API_KEY, and any other endpoint from OPENALEX_ENDPOINT_KEY.

    \b
    Examples:
      snapshot-assets snowball W1000001 10.5555/demo.2 --root-dir demo --output first
      snapshot-assets snowball --keypapers-file included.ris --exclude first --output second
    """
    from snapshot_assets.review import search

    return search.snowball(**arguments)
