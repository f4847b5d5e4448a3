"""The formats with one tag and one value to a line: RIS, PubMed, Web of Science, EndNote and others."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.references import fields
from snapshot_assets.references.entry import Entry, entry_from_record
from snapshot_assets.references.fields import Fields
from snapshot_assets.references.header import lines_of


class Dialect(NamedTuple):
    fields: Fields
    line: str
    """A tag and its value. Any other line goes on with the value above it."""
    start: str
    """The tag that each record has once, usually first."""
    end: str = ""
    through_a_spreadsheet: str = ""
    """A spreadsheet that saves such a file quotes some of its lines, or pads them with separators."""


DIALECTS = {
    "ris": Dialect(
        fields.RIS,
        r"[ \t]*([A-Z][A-Z0-9]|DOI|PMID|ty|er|do|ti|au|py)"
        r"(?:[ \t]{1,3}[-–](?:\s|$|(?<=  -))|(?<=ER)-?\s*$)",
        "ty",
        "er",
        r'"[A-Z][A-Z0-9]  -|TY  - \w+[,;]|ER  - ?[,;]',
    ),
    "pubmed": Dialect(fields.PUBMED, r"([A-Z]{2,4})\s*[-–] ?", "pmid", "", r'"[A-Z]{2,4} *-|PMID- +\d+[,;]'),
    "wos": Dialect(fields.WEB_OF_SCIENCE, r"([A-Z][A-Z0-9])(?:\s|$)", "pt", "er", r'"[A-Z]{2} |PT [A-Z][,;]'),
    "endnote": Dialect(fields.ENDNOTE_TAGGED, r"%(\S)(?:\s|$)", "0", "", r'"%\S |%0 [\w ]+[,;]'),
    "refworks": Dialect(
        fields.RIS, r"([A-Z][A-Z0-9]|PMID|PMCID)(?:\s|$)", "rt", "", r'"[A-Z]\w |RT [\w ]+,,'
    ),
    "cochrane": Dialect(fields.RIS, r"([A-Z]{2,3}): ?", "id", "", r'"[A-Z]{2}: |ID: \S+[,;]'),
}
_BETWEEN_RECORDS = re.compile(r"<\d+\.? ?>\s*$|Record #\d+ of |Link to the Ovid Full Text")


def tagged_entries(text: str, dialect: Dialect) -> Iterator[Entry]:
    if re.search(f"^(?:{dialect.through_a_spreadsheet})", text, re.MULTILINE):
        raise InputError(
            "a spreadsheet has added quotes or separators to it. Use the file as it was exported."
        )
    # Files that were joined end to end may have no line break between them.
    text = re.sub(r"(?m)^(ER  - ?|EF)(?=[A-Z][A-Z0-9]  - |FN )", "\\1\n", text)
    for record in _records(text, dialect):
        pairs = [(tag, " ".join(lines)) for tag, lines in record]
        if dialect.fields is fields.PUBMED:  # which marks its DOIs, and wraps a long one in the middle
            pairs = [
                (tag, "".join(value.split()).removesuffix("[doi]") if tag in ("aid", "lid") else value)
                for tag, value in pairs
                if tag not in ("aid", "lid") or value.endswith("[doi]") or "doi.org/" in value
            ]
        yield entry_from_record(pairs, dialect.fields)


def _records(text: str, dialect: Dialect) -> Iterator[list[tuple[str, list[str]]]]:
    """The wanted fields of each record. A record ends at its end tag, or where the next plainly begins."""
    tag_at, roles = re.compile(dialect.line).match, dialect.fields.roles
    record: list[tuple[str, list[str]]] = []
    value: list[str] | None = None
    first, opened_at, started, named, after_blank, count, ends_seen = "", 0, False, False, False, 0, False
    for number, line in enumerate(lines_of(text), 1):
        found = tag_at(line)
        tag = found[1].lower() if found else ""
        repeats = started if tag == dialect.start else tag == first and after_blank and not started
        between = not found and not ends_seen and not started and _BETWEEN_RECORDS.match(line)
        if (found and tag == dialect.end) or ((repeats or between) and (named or not dialect.end)):
            if record or started:
                yield record
                count += 1
            record, value, first, started, named = [], None, "", False, False
            ends_seen |= bool(found) and tag == dialect.end
        after_blank = line.isspace()
        if found and tag != dialect.end:
            if not first:
                first, opened_at = tag, number
            started |= tag == dialect.start
            named |= roles.get(tag) in ("title", "doi")
            value = [line[found.end() :].strip()] if tag in dialect.fields.names else None
            if value:
                record.append((tag, value))
        elif after_blank and dialect.fields is not fields.RIS:
            value = None
        elif value and not found and not after_blank:
            # Web of Science and EndNote list further authors on further lines.
            value.append(("; " if roles.get(record[-1][0]) == "author" else "") + line.strip())
    if not started and not ends_seen and sum(tag in ("ti", "t1") for tag, _ in record) > 2:
        raise InputError(f"nothing separates its records from line {opened_at} on. Export it again, as RIS.")
    if dialect.end and (started or named) and (ends_seen or not count):
        raise InputError(
            f"the record that begins on line {opened_at} has no {dialect.end.upper()} line, so the file "
            f"may be cut short. Export it again, or add the {dialect.end.upper()} line."
        )
    if record or started:
        yield record
