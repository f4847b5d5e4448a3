"""The `snowball` command."""

from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report


@click.command("snowball")
@click.argument("keypapers", nargs=-1, metavar="[KEYPAPER]...")
@click.option(
    "--keypapers-file",
    "keypapers_files",
    type=options.FILE,
    multiple=True,
    help="RIS, BibTeX, .nbib, Web of Science text, CSV, TSV, xlsx or a plain list. Repeatable.",
)
@click.option("--output", type=options.FOLDER, required=True, help="The folder to write.")
@click.option(
    "--root-dir",
    "snapshot",
    type=options.FOLDER,
    envvar="SNAPSHOT_ASSETS_ROOT",
    help="Search this mirror, offline. Without it, the search asks the API.",
)
@click.option("--endpoint", metavar="URL", help="The API to ask.  [default: https://api.openalex.org]")
@click.option(
    "--direction",
    type=click.Choice(["citing", "cited", "both"], case_sensitive=False),
    help="Works that cite the keypapers, works that they cite, or both.  [default: both]",
)
@click.option(
    "--corpus",
    type=click.Choice(["all", "core"], case_sensitive=False),
    help="core leaves out OpenAlex's expansion works.  [default: all]",
)
@click.option("--rounds", type=options.POSITIVE, help="Expand what each round finds again.  [default: 1]")
@click.option("--from-year", type=int, metavar="YEAR", help="Exclude works published before this year.")
@click.option("--to-year", type=int, metavar="YEAR", help="Exclude works published after this year.")
@click.option("--type", "types", multiple=True, help="Keep only these types, such as article,review.")
@click.option("--language", "languages", multiple=True, help="Keep only these languages, such as en,de.")
@click.option("--exclude-retracted", is_flag=True, help="Exclude retracted works.")
@click.option(
    "--exclude",
    type=click.Path(),
    multiple=True,
    help="A reference file or an earlier snowball with works that were screened already. Repeatable.",
)
@click.option(
    "--max-results", type=click.IntRange(min=0), help="Follow no citers of a work that has more than this."
)
@click.option("--max-nodes", type=options.POSITIVE, help="Refuse a larger round.  [default: 1,000,000]")
@click.option("--select", multiple=True, help="The columns to keep, such as title,doi.  [default: all]")
@click.option(
    "--review/--no-review", default=True, help="Write the report and screening files.  [default: yes]"
)
@click.option("--resume", is_flag=True, help="Finish the search that the output holds.")
@click.option("--overwrite", is_flag=True, help="Replace the search that the output holds.")
@click.option("--keep-intermediates", is_flag=True, help="Keep the walk and the API's pages in the output.")
@click.option("--workers", type=options.POSITIVE, help="Files read, or requests made, at once.")
@click.option(
    "--chunk-limit",
    type=click.IntRange(1, 100),
    help="IDs in one request.  [default: derived from --workers]",
)
@click.option(
    "--duckdb-config",
    metavar="NAME=VALUE",
    multiple=True,
    help="memory_limit, threads, temp_directory, preserve_insertion_order or concurrency. Repeatable.",
)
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
