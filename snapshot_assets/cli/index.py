"""`index`, `verify_index` and `extract`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snapshot_assets.cli import options

if TYPE_CHECKING:
    from snapshot_assets.core.report import Report

workers = click.option("--workers", type=options.POSITIVE, help="Threads.  [default: from the cores]")
max_memory_mb = click.option(
    "--max-memory-mb",
    type=options.POSITIVE,
    help="Memory for all threads together.  [default: 3000, or half of the machine's]",
)


@click.command("index")
@options.root_dir
@options.datasets
@click.option("--allow-partial", is_flag=True, help="Index the verified files although others are not.")
@click.option("--rebuild", is_flag=True, help="Read every file again, changed or not.")
@workers
@max_memory_mb
@options.reporting
def index(**arguments: Any) -> "Report":
    """Build the indexes, and publish a release.

    Only verified files are indexed, and only those that have changed are read again.

    \b
    Example:
      snapshot-assets index --root-dir mirror --dataset works
    """
    from snapshot_assets.index.build import build_indexes

    return build_indexes(**arguments)


@click.command("verify_index")
@options.root_dir
@options.release
@options.datasets
@workers
@max_memory_mb
@options.reporting
def verify_index(**arguments: Any) -> "Report":
    """Check a release's indexes against its Parquet files.

    Readers refuse an index that fails, until `index` has replaced it.

    \b
    Example:
      snapshot-assets verify_index --root-dir mirror
    """
    from snapshot_assets.index import verify

    return verify.verify_index(**arguments)


@click.command("extract")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.root_dir
@options.release
@click.option(
    "--ids-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A list of identifiers, a table, or any reference file that snowball reads.",
)
@click.option("--output", required=True, type=options.FILE, help="A .parquet, .jsonl or .csv file.")
@click.option(
    "--format",
    type=click.Choice(["parquet", "jsonl", "csv", "meta"], case_sensitive=False),
    help="meta is OpenCitations Meta's CSV.  [default: from the output's name]",
)
@click.option(
    "--select",
    multiple=True,
    metavar="COLUMNS",
    help="Columns, separated by commas. Repeatable.  [default: all]",
)
@click.option("--dataset", help="Look in this dataset alone.  [default: told from each ID]")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
@workers
@options.reporting
def extract(
    root_dir: Path, ids: tuple[str, ...], output: Path, select: tuple[str, ...], **rest: Any
) -> "Report":
    """Write records to a file, by OpenAlex ID, DOI, PMID, ORCID, ROR or ISSN.

    What is not found is listed beside the output, in OUTPUT.not-found.txt.

    \b
    Examples:
      snapshot-assets extract W2741809807 10.7717/peerj.4375 --root-dir mirror --output works.jsonl
      snapshot-assets extract --ids-file ids.csv --select id,title --root-dir mirror --output titles.csv
    """
    from snapshot_assets import formats

    columns = " ".join(select).replace(",", " ").split() or None
    return formats.extract(root_dir, ids, output, columns=columns, **rest)
