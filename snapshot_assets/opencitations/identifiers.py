"""Identifiers as Meta would store them, which is the form to look up."""

import re
from urllib.parse import unquote

import polars as pl

DASHES = str.maketrans(
    dict.fromkeys("\xad\u06d4\u2010\u2011\u2012\u2013\u2014\u2043\u2212\u2796\u2cba\ufe58", "-")
)
SCHEME = r"[a-z][a-z0-9_-]*"
# For each scheme of digits: its lengths, and the digits between two dashes.
NUMBERS = {"issn": ((8,), 4), "orcid": ((16,), 4), "isbn": ((10, 13), 13)}

_GAP = r"[\s\x1c-\x1f\u200b]"
_PLAIN = r"(?:doi:10\.[!-$&-9;-~](?:[!-$&-~]*[!-$&-9;-~])?|(?:pmid|pmcid|openalex|arxiv|wikidata):[!-9;-~]+)"
# Most cells need nothing but lower case in their DOIs, and never leave Polars.
_PLAIN_CELL = f"^{_PLAIN}(?: {_PLAIN})*$"


def as_stored(identifier: str) -> str | None:
    """None for text that is not `scheme:value`, which Meta cannot hold."""
    scheme, _, value = identifier.translate(DASHES).partition(":")
    scheme = scheme.lower()
    if not value or not re.fullmatch(SCHEME, scheme):
        return None
    if scheme == "doi":
        value = re.sub(r"[\s\0]+", "", unquote(re.sub(r"^doi:(?=10\.)", "", value))).lower()
    elif scheme in NUMBERS:
        lengths, group = NUMBERS[scheme]
        digits = re.sub("[^0-9X]", "", value.upper())
        if len(digits) in lengths:
            value = "-".join(digits[start : start + group] for start in range(0, len(digits), group))
    return f"{scheme}:{value}"


def in_cell(cell: str) -> list[str | None]:
    tidy = re.sub(f"{_GAP}+", " ", cell.replace("\0", ""))
    return [as_stored(word) for word in re.sub(" ?: ?", ":", tidy).split()]


def in_cells(cells: pl.Series) -> pl.DataFrame:
    """`in_cell` for a whole column: `row` and `identifier`, in the order of the rows."""
    table = cells.alias("identifier").to_frame().with_row_index("row")
    identifier = pl.col("identifier")
    is_plain = cells.str.contains(_PLAIN_CELL)
    plain = table.filter(is_plain).with_columns(identifier.str.split(" ")).explode("identifier")
    plain = plain.with_columns(
        pl.when(identifier.str.starts_with("doi:")).then(identifier.str.to_lowercase()).otherwise(identifier)
    )
    others = [
        (row, found)
        for row, cell in table.filter(~is_plain & (cells != "")).iter_rows()
        for found in in_cell(cell)
    ]
    if not others:
        return plain
    return plain.vstack(pl.DataFrame(others, plain.schema, orient="row")).sort("row", maintain_order=True)
