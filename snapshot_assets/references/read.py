"""Reads a reference file of any supported format, which is told from its content."""

import io
import re
from pathlib import Path

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.text import human_bytes
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.tables import has_header, text_entries, workbook_entries

LARGEST_FILE = 200_000_000
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
FORMATS = "RIS, BibTeX, PubMed (.nbib), Web of Science text, CSV, TSV, xlsx or a plain list"
MOST_LINES = 5_000_000
LONGEST_LINE = 10_000_000
SIGNS = re.compile(
    r"""^[ \t\ufeff"]*(?:
        (?P<ris>(?i:TY)[ \t\xa0]{1,3}-\s | (?:TI|T1|AU|DO)\ \ -\ )
      | (?P<pubmed>PMID-\ +\d)
      | (?P<wos>PT\ [A-Z][\ \t",;]*$)
      | (?P<bibtex>@\w+\s*[{(])
      | (?P<other>%0\ \w | RT\ Journal | <\?xml | <!(?i:doctype) | %PDF- | \{\\rtf | [\[{]\s*["{])
    )""",
    re.MULTILINE | re.VERBOSE,
)
# A spreadsheet that saves one of these formats quotes some of its lines, or pads them with separators.
THROUGH_A_SPREADSHEET = {
    "ris": r'"[A-Z][A-Z0-9]  -|TY  - \w+[,;]|ER  - ?[,;]',
    "pubmed": r'"|PMID- +\d+[,;]',
    "wos": r'"|PT [A-Z][,;]',
    "bibtex": r'"\s*(@\w+[{(]|\w+\s*=\s*[{"])|@.*,[,;]+\n',
}


def read_references(path: StrPath) -> list[Entry]:
    """One entry for each record, row or line of the file, in order, with or without an identifier."""
    path = Path(path).expanduser()
    try:
        entries = _entries(path)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and folder.") from None
    except (InputError, LimitError) as error:
        raise type(error)(f"{path} cannot be used: {error}") from None
    if not entries:
        raise InputError(f"{path} holds no references. Export them as {FORMATS}.")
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
    text = re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]", "", text or "")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _entries(path: Path) -> list[Entry]:
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise LimitError(
            f"it is larger than the limit of {human_bytes(LARGEST_FILE)}. Export it without abstracts."
        )
    if content.startswith(WORKBOOK_STARTS):
        return workbook_entries(content)
    _require_few_short_lines(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    del content
    if "\0" in text:
        raise InputError(
            'it is not UTF-8 text. Save it again with the encoding UTF-8 (in Excel, "CSV UTF-8").'
        )
    return _parsed(text)


def _require_few_short_lines(content: bytes) -> None:
    """Before decoding, since text can take four times the memory, and its cells far more."""
    if max(content.count(b"\n"), content.count(b"\r")) > MOST_LINES:
        raise LimitError(f"it has more than the limit of {MOST_LINES:,} lines. Split it into several files.")
    start = 0
    while (end := start + LONGEST_LINE + 1) <= len(content):
        start = max(content.rfind(b"\n", start, end), content.rfind(b"\r", start, end)) + 1
        if not start:
            raise LimitError(
                f"a line is longer than the limit of {human_bytes(LONGEST_LINE)}. "
                f"Export the references as {FORMATS}."
            )


def _parsed(text: str) -> list[Entry]:
    sign = SIGNS.search(text)
    # A cell of a table can hold a line that looks like another format.
    kind = sign.lastgroup if sign and not has_header(text[: sign.start()]) else None
    if kind in THROUGH_A_SPREADSHEET and re.search(f"\n(?:{THROUGH_A_SPREADSHEET[kind]})", f"\n{text}\n"):
        raise InputError(
            "a spreadsheet has added quotes or separators to it. Use the file as it was exported."
        )
    match kind:
        case "ris" | "pubmed" | "wos":
            from snapshot_assets.references.tagged import DIALECTS

            return DIALECTS[kind]().entries(text)
        case "bibtex":
            from snapshot_assets.references.bibtex import bibtex_entries

            return bibtex_entries(text)
        case "other":
            raise InputError(f"its format is not supported. Export the references as {FORMATS}.")
    return text_entries(text)
