"""The `snowball` command. Its flags come from the library's list of options."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options
from snapshot_assets.core.remedies import SHELL
from snapshot_assets.references.arguments import names_a_file
from snapshot_assets.snowball.options import Option, described

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

_METAVARS = {
    "from_year": "YEAR",
    "to_year": "YEAR",
    "endpoint": "URL",
    "release": "NAME",
    "indirect": "N",
    "exclude": "PATH",
    "duckdb_config": "NAME=VALUE",
}


def _flag(one: Option) -> options.Decorator:
    """A flag that is left out gives None, so that the library knows it to be unset."""
    flag, text = SHELL.option(one.name), one.help + " Repeatable." * one.many
    kind: Any = one.kind
    if one.choices:
        kind = click.Choice(one.choices, case_sensitive=False)
    elif one.path and one.path != "either":  # an exclusion may be an identifier too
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


class _TakesFileLists(click.Command):
    """A shell turns `--exclude db/*.ris` into one flag and many names, and none of them is a keypaper."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {SHELL.option(one.name) for one in described() if one.many and one.path}
        words, flag = list[str](), ""
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in flags and words[-1] != flag:
                flag = flag if names_a_file(word) else ""
                words += [flag] if flag else []
            words.append(word)
        return super().parse_args(ctx, words)


@click.command("snowball", cls=_TakesFileLists)
@click.argument("keypapers", nargs=-1, metavar="[KEYPAPER]...")
@options.together(*(_flag(one) for one in described() if one.name != "keypapers"))
@options.reporting
def snowball(**arguments: Any) -> "Report":
    """Find what cites some keypapers, and what they cite.

    A KEYPAPER is an OpenAlex ID, a DOI, a PMID, a title or a reference file. Files that follow
    --exclude, as in --exclude db/*.ris, are all excluded. OpenAlex's API takes its key from
    OPENALEX_API_KEY, and any other endpoint from OPENALEX_ENDPOINT_KEY.

    \b
    Examples:
      snapshot-assets snowball W1000001 10.5555/demo.2 --root-dir demo --output first
      snapshot-assets snowball --keypapers-file included.ris --from-year 2015 --indirect 200 --output search
      snapshot-assets snowball --continue-from search --decisions screened.csv --output second
    """
    from snapshot_assets.review import search

    return search.snowball(**arguments)


@click.command("check_services")
@click.option("--endpoint", metavar="URL", help="The API to ask.  [default: https://api.openalex.org]")
@click.option("--source", metavar="SOURCE", help="The bucket to ask.  [default: s3://openalex]")
@click.option("--work", metavar="ID", help="A work with a DOI and over 100 citers.  [default: W2741809807]")
@options.reporting
def check_services(**arguments: str | None) -> "Report":
    """Check that OpenAlex's API and bucket behave as this program assumes.

    It makes a dozen requests, costs about 15 API credits, and writes nothing.
    """
    from snapshot_assets.snowball.api import check_services as checks

    return checks.check_services(**{name: value for name, value in arguments.items() if value is not None})
