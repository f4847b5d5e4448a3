"""Reads a reference file of any supported format, which is told from its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.text import human_bytes
from snapshot_assets.references.delimited import delimited_rows
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.header import HEADER_WITHIN_CHARACTERS, find_header, lines_of
from snapshot_assets.references.lists import is_in_a_bibliography, list_entries, unquoted
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.references.tables import column_entries, header_merit, table_entries
from snapshot_assets.references.tagged import DIALECTS, tagged_entries
from snapshot_assets.references.values import NOT_TEXT

LARGEST_FILE = 200_000_000
MOST_LINES = 5_000_000
LONGEST_LINE = 10_000_000
FORMATS = (
    "RIS, BibTeX, EndNote, PubMed, Web of Science, CSL-JSON, CSV, TSV, xlsx, a bibliography or a plain list"
)

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SIGNS = re.compile(
    r"""\A\s*(?: (?P<xml><(?:\?xml|!DOCTYPE\ Pubmed|[A-Za-z][\w:]*[\s>])) | (?P<json>\[\s*[\]{"] | \{\s*") )
      | ^[ \t"]*(?:
        (?P<pubmed>PMID-\ +\d | OWN\ -\ ERIC)
      | (?P<ris>(?i:TY)[ \t]{1,3}[-–]\s | (?:TI|T1|AU|A1|DO)\ \ -\ )
      | (?P<wos>PT\ [A-Z][\ \t",;]*$ | FN\ (?:Clarivate|Thomson|ISI))
      | (?P<endnote>%0\ \w)
      | (?P<refworks>RT\ (?:Journal|Book|Conference|Dissertation|Report|Generic|Web))
      | (?P<cochrane>ID:\ C[ND]-?\d)
      | (?P<bibtex>@(?:\[.{0,200}\]|[\w\ -]{0,40})[{(])
    )""",
    re.MULTILINE | re.VERBOSE,
)
_NOT_SUPPORTED = {
    "a PDF": r"\A%PDF-",
    "rich text (RTF)": r"\A\{\\rtf",
    "a web page (HTML)": r"\A\s*(?:<\?xml[^>]*>\s*)?<(?i:!doctype html|html|head|body|table|div|meta)\b",
    "a database, such as EndNote's or Zotero's own library": r"\ASQLite format",
    "Parquet": r"\APAR1",
    "compressed (gzip)": r"\A[\x8b‹]",
    "Scopus's plain text": r"\A\s*Scopus\s*\n\s*EXPORT DATE:.*\n\s*[^\s@]",
    "PubMed's abstract text": (
        r"\A\s*1\. .*(?:\n.+){0,4}\n\n(?!\d+\. )(?s:.{20,20000}?)\n\n(?:(?:DOI|PMCID): .*\n){0,2}PMID: \d+"
    ),
    "Embase's plain text": r"^RECORD 1\nTITLE$",
    "Ovid's plain text": r"^<1>\s*\n(?:Accession Number|Unique Identifier|Title|Database)$",
    "ProQuest's plain text": r"^_{20,}\s*\n(?s:.{0,20000}?)^ProQuest document (?:ID|link)",
}


def read_references(path: StrPath, *, check_decisions: bool = True) -> list[Entry]:
    """One entry for each record, row or reference of the file, in order, with or without an identifier.

    A screening decision that is misspelt or unknown is refused, unless `check_decisions` is off.
    """
    with file_content(path, LARGEST_FILE) as content:
        entries = entries_of(content)
        if check_decisions and (unknown := [text for entry in entries if (text := entry.unknown_decision)]):
            raise InputError(
                f"it has decisions that are not understood: {some(unknown)}. "
                "Write include or exclude there, or leave the cell empty for undecided."
            )
    if not entries:
        raise InputError(f"{path} holds no references. Export them as {FORMATS}.")
    if any(entry.decision for entry in entries):
        return [entry if entry.decision else entry._replace(decision="undecided") for entry in entries]
    return entries


def read_decisions(path: StrPath) -> list[Entry]:
    """The entries of a file that holds screening decisions."""
    entries = read_references(path)
    if not entries[0].decision:
        raise InputError(
            f"{path} holds no screening decisions. Write include or exclude in a column named decision, "
            "or export the file from ASReview or Rayyan with its labels."
        )
    return entries


def decoded(content: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252 as text, without control characters and with one kind of line end."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    text = NOT_TEXT.sub("", text or "").replace("\xa0", " ")
    text = re.sub(r"(?m)^```\w*\s*?$", "", text) if "```" in text else text  # as a chat or a README gives it
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def file_content(path: StrPath, limit: int) -> Iterator[str | bytes]:
    """The file's text, or the bytes of a workbook. A refusal meanwhile gets the name of the file."""
    path = Path(path).expanduser()
    try:
        yield _content(path, limit)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and folder.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a reference file in it.") from None
    except (InputError, LimitError) as error:
        raise type(error)(f"{path} cannot be used: {error}") from None


def entries_of(content: str | bytes, ids: list[str] | None = None) -> list[Entry]:
    """`ids` is as for `table_entries`."""
    if isinstance(content, bytes):
        from snapshot_assets.references.workbooks import workbook_entries

        return workbook_entries(content)
    text = content
    if ids is None and text.count("\n") > MOST_LINES:
        raise LimitError(f"it has more than the limit of {MOST_LINES:,} lines. Split it into several files.")
    if (kind := format_of(text)) in ("xml", "json"):
        from snapshot_assets.references.structured import json_entries, xml_entries

        return xml_entries(text) if kind == "xml" else json_entries(text)
    _require_short_lines(text)
    if kind == "bibtex":
        from snapshot_assets.references.bibtex import bibtex_entries

        return list(bibtex_entries(text))
    if kind:
        return list(tagged_entries(text, DIALECTS[kind]))
    header = find_header(text, header_merit)
    if not header or (header_merit(header.cells) <= 2 and is_in_a_bibliography(header, lines_of(text))):
        return list_entries(lines_of(text))
    if sum(bool(cell.strip()) for cell in header.cells) > 1:
        return table_entries(delimited_rows(text, header), header.cells, ids)
    return column_entries(map(unquoted, lines_of(text)), "".join(header.cells).strip())


def format_of(text: str) -> str | None:
    """The name of a format that has signs of its own. None for a table or a list."""
    top = text[:HEADER_WITHIN_CHARACTERS]
    sign = _SIGNS.search(top)
    for name, pattern in _NOT_SUPPORTED.items():
        if re.search(
            pattern, top[: 50_000 if not sign or sign.lastgroup == "xml" else sign.start()], re.MULTILINE
        ):
            raise InputError(
                f"it is {name}, a format that is not supported. Export the references as {FORMATS}."
            )
    if not sign:
        return None
    # A cell of a table can hold a line that looks like another format.
    header = find_header(above := top[: sign.start()], header_merit)
    return None if header and (above.count('"') % 2 or header_merit(header.cells) > 2) else sign.lastgroup


def _content(path: Path, limit: int) -> str | bytes:
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise LimitError(
            f"it is larger than the limit of {human_bytes(limit)}. Split it, or export it without abstracts."
        )
    return content if content.startswith(_WORKBOOK_STARTS) else decoded(content)


def _require_short_lines(text: str) -> None:
    start = 0
    while (end := start + LONGEST_LINE + 1) <= len(text):
        if not (start := text.rfind("\n", start, end) + 1):
            raise LimitError(
                f"a line is longer than the limit of {human_bytes(LONGEST_LINE)}. "
                f"Export the references as {FORMATS}."
            )
