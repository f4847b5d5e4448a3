"""Snowballs and extracted works as input for OpenCitations Meta."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.opencitations import meta_csv
from snapshot_assets.opencitations.output import Destination
from snapshot_assets.opencitations.works import FIELDS, metadata_rows, write_rows
from snapshot_assets.query.extract import ExtractReport, extract
from snapshot_assets.query.resolve_identifiers import Identifiers
from snapshot_assets.review.bibliography import bibliography, source_paths
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.review.works import RankedWorks, ranked_works
from snapshot_assets.snowball import layout


class MetaExportReport(Report, frozen=True, kw_only=True):
    title = "Export for OpenCitations Meta"

    metadata_file: Path
    citations_file: Path
    works: int
    citations: int
    works_left_out: int
    references_left_out: int
    """Edges with an end that has no row in the metadata."""

    def figures(self) -> dict[str, Figure]:
        return {
            "Works": self.works,
            "Citations": self.citations,
            "Works left out": self.works_left_out,
            "References to or from other works, left out": self.references_left_out,
        }

    def notes(self) -> list[str]:
        return [f"Wrote {self.metadata_file}", f"Wrote {self.citations_file}"]


def export_meta(
    snowball_dir: StrPath,
    output: StrPath,
    *,
    overwrite: bool = False,
    keypapers: bool = True,
    direction: str | None = None,
    top: int | None = None,
) -> MetaExportReport:
    """Write a snowball's works and the citations between them, each in a folder of its own."""
    folder, target = Path(snowball_dir).expanduser(), Destination.at(output)
    target.require_apart_from(folder)
    layout.refuse_own_file(folder, target.path)
    ranking = read_ranking(folder)
    metadata = target.path.name if target.is_file else f"{meta_csv.METADATA_FOLDER}/metadata.csv"
    citations = f"{target.companion('citations')}/citations.csv"
    with (
        target.staged(overwrite, metadata, {metadata, citations}.__contains__) as staging,
        ranked_works(ranking, ranking.chosen(keypapers, direction, top), staging, FIELDS) as works,
    ):
        for name in (metadata, citations):
            (staging / name).parent.mkdir(exist_ok=True)
        written = _write_metadata(iter(works), staging / metadata)
        count = _write_citations(works, written, staging / citations)
    edges = ranking.provenance.edges
    assert edges, "a ranking has edges"
    return MetaExportReport(
        metadata_file=target.folder / metadata,
        citations_file=target.folder / citations,
        works=len(works),
        citations=count,
        works_left_out=len(ranking.nodes) - len(works),
        references_left_out=edges.core + edges.extended + edges.outside - count,
        warnings=ranking.provenance.caveats,
    )


def extract_meta(
    root_dir: StrPath,
    ids: Identifiers,
    output: StrPath | None,
    *,
    columns: object = None,
    dataset: str | None = None,
    **options: Any,
) -> ExtractReport:
    """Write works as one metadata file. Takes the options of `index.extract`."""
    if columns:
        raise InputError(f"Meta's columns are fixed, so {option('format', 'meta')} takes no choice of them.")
    if dataset not in (None, "works"):
        raise InputError(f"{option('format', 'meta')} writes works, not {dataset}. Choose another format.")

    def write(tables: Iterator[pa.Table], path: Path) -> None:
        with path.open("wb") as file:
            file.write(meta_csv.line(meta_csv.COLUMNS))
            for table in tables:
                write_rows(metadata_rows(pl.DataFrame(bibliography(table, FIELDS))), file)

    sources = sorted({path.partition(".")[0] for path in source_paths(FIELDS)})
    return extract(root_dir, ids, output, columns=sources, dataset="works", writer=write, **options)


def _write_metadata(tables: Iterator[pa.Table], path: Path) -> pl.DataFrame:
    """Returns the `id` and `pub_date` of each row."""
    written = [pl.DataFrame(schema={"id": pl.String, "pub_date": pl.String})]
    with path.open("wb") as file:
        file.write(meta_csv.line(meta_csv.COLUMNS))
        for table in tables:
            rows = metadata_rows(pl.DataFrame(table.select(list(FIELDS))))
            write_rows(rows, file)
            written.append(rows.select("id", "pub_date"))
    return pl.concat(written, rechunk=True)


def _write_citations(works: RankedWorks, written: pl.DataFrame, path: Path) -> int:
    # Meta takes one identifier for each end: the first, unless two works share it.
    identifiers = pl.col("id").str.split(" ")
    first, last = identifiers.list.first(), identifiers.list.last()
    ends = written.with_columns(id=pl.when(first.is_unique()).then(first).otherwise(last))
    count = 0
    with path.open("wb") as file:
        file.write(meta_csv.line(meta_csv.CITATION_COLUMNS))
        for citing, cited in works.citations():
            columns = [*ends[citing], *ends[cited]]
            write_rows(pl.DataFrame(dict(zip(meta_csv.CITATION_COLUMNS, columns, strict=True))), file)
            count += len(citing)
    return count
