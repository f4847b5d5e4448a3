"""OpenAlex works as rows of Meta's metadata CSV."""

from typing import BinaryIO

import polars as pl

from snapshot_assets.core.identifiers import OPENALEX
from snapshot_assets.opencitations.meta_csv import LINE_END

FIELDS = (
    *("id", "doi", "pmid", "title", "authors", "author_orcids", "date", "year", "type"),
    *("venue", "venue_id", "venue_type", "issn", "issns", "publisher"),
    *("volume", "issue", "first_page", "last_page"),
)
"""Those of `review.bibliography` that a row is made of."""

ARTICLES = ("article", "review", "letter", "erratum", "book-review", "data-paper", "software-paper")
TYPES = {
    **dict.fromkeys((*ARTICLES, "journal-article"), "journal article"),
    **dict.fromkeys(("conference-paper", "proceedings-article"), "proceedings article"),
    **{
        name: name
        for name in ("book", "dataset", "dissertation", "editorial", "preprint", "report", "standard")
    },
    **{
        name: name.replace("-", " ")
        for name in (
            *("book-chapter", "book-section", "book-part", "book-series", "book-set", "peer-review"),
            *("reference-entry", "reference-book", "journal", "journal-issue", "journal-volume"),
            *("proceedings", "report-series"),
        )
    },
    **dict.fromkeys(("monograph", "edited-book"), "book"),
    "conference-abstract": "abstract",
    "posted-content": "web content",
    "retraction": "retraction notice",
    "software": "computer program",
}
"""Meta has no word for the other types, so their cell stays empty."""


def metadata_rows(works: pl.DataFrame) -> pl.DataFrame:
    """Meta's columns, from `FIELDS`."""
    at_a_conference = pl.col("type").is_in(ARTICLES) & (pl.col("venue_type") == "conference")
    kind = (
        pl.when(at_a_conference)
        .then(pl.lit("proceedings article"))
        .otherwise(pl.col("type").replace_strict(TYPES, default=None, return_dtype=pl.String))
    )
    issns = (
        pl.concat_list("issn", "issns")
        .list.eval("issn:" + pl.element().str.extract(r"^(\d{4}-\d{3}[\dXx])$").str.to_uppercase())
        .list.unique(maintain_order=True)
        .list.join(" ")
    )
    venue_ids = _spaced(issns.replace("", None), _openalex("venue_id"))
    # Meta discards a row that has a volume or an issue, but no type or no venue.
    in_a_venue = kind.is_not_null() & pl.col("venue").is_not_null()
    first_page, last_page = pl.col("first_page"), pl.col("last_page")
    return works.select(
        id=_spaced(_doi(), "pmid:" + pl.col("pmid").str.extract(r"(\d+)/?$"), _openalex("id")),
        title="title",
        author=_authors(works),
        pub_date=pl.coalesce("date", pl.col("year").cast(pl.String)),
        venue=_with_ids(_name(pl.col("venue")), venue_ids.replace("", None)),
        volume=pl.when(in_a_venue).then("volume"),
        issue=pl.when(in_a_venue).then("issue"),
        page=pl.coalesce(first_page + "-" + last_page, first_page),
        type=kind,
        publisher=_name(pl.col("publisher")),
        editor=pl.lit(""),
    ).fill_null("")


def write_rows(rows: pl.DataFrame, file: BinaryIO) -> None:
    text = rows.write_csv(include_header=False, quote_style="always", line_terminator=LINE_END.decode())
    file.write(text.encode())


def _doi() -> pl.Expr:
    return "doi:" + pl.col("doi").str.replace_all(r"\s", "").str.extract(r"(10\.[^/]+/.+)").str.to_lowercase()


def _openalex(column: str) -> pl.Expr:
    return "openalex:" + pl.col(column).str.strip_prefix(OPENALEX).str.extract(r"^(\w+)$")


def _spaced(*identifiers: pl.Expr) -> pl.Expr:
    return pl.concat_str(identifiers, separator=" ", ignore_nulls=True)


def _name(text: pl.Expr) -> pl.Expr:
    """Meta reads square brackets as identifiers, and a semicolon as the start of another name."""
    return (
        text.str.replace_many(["[", "]", ";"], ["(", ")", " "])
        .str.replace_all(r"\s{2,}|[\t\r\n]", " ")
        .str.strip_chars()
    )


def _with_ids(name: pl.Expr, identifiers: pl.Expr) -> pl.Expr:
    return name + (" [" + identifiers + "]").fill_null("")


def _authors(works: pl.DataFrame) -> pl.Series:
    people = works.select("authors", "author_orcids").with_row_index().explode("authors", "author_orcids")
    orcid = "orcid:" + pl.col("author_orcids").str.extract(r"((?:\d{4}-){3}\d{3}[\dX])$")
    name = _name(pl.col("authors"))
    # With no comma Meta sees an organisation, and only people have ORCIDs.
    name = (
        pl.when(orcid.is_not_null() & ~name.str.contains(",", literal=True)).then(name + ",").otherwise(name)
    )
    listed = people.select("index", person=_with_ids(name, orcid)).group_by("index").agg("person")
    cells = pl.repeat("", len(works), eager=True)
    return cells.scatter(listed["index"], listed["person"].list.join("; "))
