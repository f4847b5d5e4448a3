"""RIS and BibTeX, for reference managers and screening tools."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.review.cells import (
    Text,
    glued,
    joined,
    looked_up,
    one_line,
    present,
    replaced,
    short_ids,
    where_matching,
    write_texts,
)
from snapshot_assets.review.work_types import BIBTEX_TYPES, RIS_TYPES
from snapshot_assets.review.works import RankedWorks

# Covidence's limits for one file.
MOST_RIS_RECORDS = 15_000
MOST_RIS_BYTES = 50_000_000

VENUE_FIELDS = {
    "article": "journal",
    "incollection": "booktitle",
    "inproceedings": "booktitle",
    "book": "series",
}
# The first three stand aside while the others, which bring in backslashes and braces, are replaced.
LATEX = {
    "\\": "\x01",
    "{": "\x02",
    "}": "\x03",
    **{character: f"\\{character}" for character in "%&$#_"},
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\x01": r"\textbackslash{}",
    "\x02": r"\textbraceleft{}",
    "\x03": r"\textbraceright{}",
}


def write_ris(works: RankedWorks, path: Path) -> None:
    """Write `path`, or past the limits of one file, `name-1-of-3.ris` and so on in its place."""
    parts, records_left, bytes_left = [path], MOST_RIS_RECORDS, MOST_RIS_BYTES
    path.write_bytes(b"")
    for page in works:
        records = _ris_records(page)
        while len(records):
            sizes = pc.binary_length(records).to_numpy().cumsum()
            fitting = min(records_left, int(np.searchsorted(sizes, bytes_left, "right")))
            if not fitting and records_left < MOST_RIS_RECORDS:
                parts.append(path.with_name(f"{path.name}.{len(parts)}"))
                records_left, bytes_left = MOST_RIS_RECORDS, MOST_RIS_BYTES
                continue
            fitting = max(fitting, 1)
            with parts[-1].open("ab") as file:
                write_texts(file, records[:fitting])
            records, records_left, bytes_left = (
                records[fitting:],
                records_left - fitting,
                bytes_left - sizes[fitting - 1],
            )
    if len(parts) > 1:
        total = str(len(parts))
        for number, part in enumerate(parts, 1):
            part.replace(path.with_stem(f"{path.stem}-{number:0{len(total)}}-of-{total}"))


def ris_parts(path: Path) -> dict[Path, int]:
    """The files that stand in place of `path`, each with the number of parts that its name states."""
    name = re.compile(rf"{re.escape(path.stem)}-\d+-of-(\d+){re.escape(path.suffix)}")
    beside = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    return {part: int(match[1]) for part in beside if (match := name.fullmatch(part.name))}


def _ris_records(page: pa.Table) -> Text:
    def line(tag: str, values: Text) -> Text:
        return glued(f"{tag}  - ", one_line(values.cast(pa.string())), "\r\n")

    def lines(tag: str, lists: Text) -> Text:
        return glued(f"{tag}  - ", joined(lists, f"\r\n{tag}  - ", one_line), "\r\n")

    kind = looked_up(page["type"].fill_null("article"), RIS_TYPES, "GEN")
    link = pc.coalesce(page["oa_url"], pc.if_else(pc.is_null(page["doi"]), page["url"], None))
    return present(
        line("TY", kind),
        line("TI", page["title"]),
        lines("AU", page["authors"]),
        line("PY", page["year"]),
        line("DA", pc.replace_substring(page["date"], "-", "/")),
        line("T2", page["venue"]),
        line("VL", page["volume"]),
        line("IS", page["issue"]),
        line("SP", page["first_page"]),
        line("EP", page["last_page"]),
        line("AB", page["abstract"]),
        line("DO", page["doi"]),
        line("PM", page["pmid"]),
        # Zotero takes it for an ISBN, except in articles.
        line("SN", pc.if_else(pc.equal(kind, "JOUR"), page["issn"], None)),
        line("PB", page["publisher"]),
        line("LA", page["language"]),
        # Zotero keeps only the first link, and other readers split one at semicolons.
        line("UR", pc.replace_substring(link, ";", "%3B")),
        line("UR", page["id"]),
        lines("KW", page["keywords"]),
        lines("KW", page["mesh"]),
        line("N1", _note(page)),
        line("AN", short_ids(page["id"])),
        "DB  - OpenAlex\r\nER  - \r\n\r\n",
    )


def write_bibtex(works: RankedWorks, path: Path) -> None:
    def field(name: str | Text, values: Text) -> Text:
        return glued(",\n  ", name, " = {", values, "}")

    with path.open("wb") as file:
        for page in works:
            kind = looked_up(page["type"].fill_null("article"), BIBTEX_TYPES, "misc")
            pages = pc.coalesce(glued(page["first_page"], "--", page["last_page"]), page["first_page"])
            entries = present(
                glued("@", kind, "{", short_ids(page["id"])),
                field("title", _latex(page["title"])),
                field("author", joined(page["authors"], " and ", _bibtex_name)),
                field("year", page["year"]),
                field(looked_up(kind, VENUE_FIELDS, "howpublished"), _latex(page["venue"])),
                field("volume", _latex(page["volume"])),
                field("number", _latex(page["issue"])),
                field("pages", _latex(pages)),
                *(field(name, _latex(page[name])) for name in ("publisher", "issn", "language", "pmid")),
                field("doi", _verbatim(page["doi"])),
                field("url", _verbatim(pc.coalesce(page["oa_url"], page["id"]))),
                field("openalex", page["id"]),
                field("abstract", _latex(page["abstract"])),
                field("keywords", _latex(joined(page["keywords"], ", "))),
                field("mesh", _latex(joined(page["mesh"], "; "))),
                # Not `note`, which styles print in the bibliography.
                field("annote", _latex(_note(page))),
                "\n}\n\n",
            )
            write_texts(file, entries)


def _latex(texts: Text) -> Text:
    return where_matching(one_line(texts), r"[\\{}%&$#_~^]", lambda few: replaced(few, LATEX))


def _verbatim(links: Text) -> Text:
    return replaced(one_line(links), {"{": "%7B", "}": "%7D", "\\": "%5C"})


def _bibtex_name(names: Text) -> Text:
    """Braces keep BibTeX from splitting what is not one `Family, Given`."""
    return where_matching(
        _latex(names), r"(?i)^[^,]*$|,.*,|,$|(^| )and( |,|$)", lambda few: glued("{", few, "}")
    )


def _note(page: pa.Table) -> Text:
    return present(
        pc.if_else(page["is_retracted"], "RETRACTED. ", None),
        glued("Likely duplicate of ", short_ids(page["likely_duplicate_of"]), ". "),
        glued("Rank ", page["rank"], " (", page["found_by"], "). ", page["reason"]).fill_null("Keypaper."),
        glued(" Found through: ", joined(page["keypapers"], ", ", short_ids), "."),
        glued(" By way of: ", joined(page["via"], ", ", short_ids), "."),
        glued(" PMID: ", page["pmid"]),
    )
