"""The columns of the tables for screening, and their CSV form."""

import codecs
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from snapshot_assets.core.text import FORMULA_STARTS
from snapshot_assets.review.cells import Text, glued, joined, short_ids, where_matching
from snapshot_assets.review.works import RankedWorks

COLUMNS = {  # with their widths in a workbook
    "rank": 7,
    "id": 34,
    "decision": 11,
    "title": 70,
    "authors": 30,
    "year": 7,
    "venue": 30,
    "doi": 28,
    "pmid": 11,
    "relation": 10,
    "found_by": 11,
    "round": 8,
    "score": 8,
    "reason": 60,
    "text_percentile": 16,
    "direct_links": 13,
    "co_citations": 13,
    "shared_references": 19,
    "keypapers": 26,
    "via": 14,
    "is_retracted": 13,
    "likely_duplicate_of": 20,
    "type": 12,
    "language": 10,
    "cited_by_count": 16,
    "volume": 9,
    "issue": 8,
    "first_page": 11,
    "last_page": 11,
    "url": 30,
    "oa_url": 30,
    "keywords": 30,
    "mesh": 30,
    "abstract": 80,
}
FORMULA = f"^[{re.escape(''.join(FORMULA_STARTS))}]"


def sheet_columns(page: pa.Table) -> dict[str, Text]:
    made = {
        **{name: joined(page[name], "; ") for name in ("authors", "keywords", "mesh")},
        **{name: joined(page[name], " ", short_ids) for name in ("keypapers", "via")},
        "decision": pa.nulls(len(page), pa.string()),
    }
    return {name: made[name] if name in made else page[name] for name in COLUMNS}


def write_csv(works: RankedWorks, path: Path) -> None:
    with path.open("wb") as file:
        # Without the byte order mark, Excel garbles every accent.
        file.write(codecs.BOM_UTF8 + ",".join(COLUMNS).encode() + b"\n")
        for page in works:
            cells = {name: _no_formula(column) for name, column in sheet_columns(page).items()}
            pyarrow.csv.write_csv(pa.table(cells), file, pyarrow.csv.WriteOptions(include_header=False))


def _no_formula(column: Text) -> Text:
    return (
        where_matching(column, FORMULA, lambda few: glued("'", few)) if column.type == pa.string() else column
    )
