"""`export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

FORMATS = ["ris", "bibtex", "bib", "csv", "xlsx", "graphml", "vosviewer", "html", "prisma", "meta"]


@click.command("export")
@click.argument("snowball_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(path_type=Path),
    help="The file to write. For --format meta, a folder.",
)
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="vosviewer is .json, prisma the flow diagram as .svg, and meta OpenCitations Meta CSV.  "
    "[default: from the extension]",
)
@click.option(
    "--keypapers/--no-keypapers",
    default=True,
    show_default=True,
    help="List the keypapers before the candidates.",
)
@click.option(
    "--direction",
    type=click.Choice(["citing", "forward", "cited", "backward", "both", "indirect"], case_sensitive=False),
    help="Only the candidates found this way. A work found both ways is in either direction.",
)
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Only the N best-ranked candidates.")
@click.option("--overwrite", is_flag=True, help="Replace an existing output.")
@options.reporting
def export(**arguments: Any) -> "Report":
    """Write a snowball as RIS, BibTeX, CSV, xlsx, a network, a report or a flow diagram.

    Candidates come in ranked order, with their abstracts. Works that a filter or --exclude took out are left
    out. RIS is split into numbered files where Covidence would refuse one.

    \b
    Example:
      snapshot-assets export my-search --output screening.xlsx --no-keypapers --top 500
    """
    from snapshot_assets import formats

    return formats.export(**arguments)
