"""Text with no structure of its own: a list of identifiers, a pasted bibliography, or a mix of the two."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import DOI_LEAD, parse_id
from snapshot_assets.references.citations import LONGEST_CITATION, begins_with_names, parse_citation
from snapshot_assets.references.entry import LONGEST_LOOSE_TEXT, Entry, entry_from_text, lone_identifier
from snapshot_assets.references.header import HEADER_WITHIN_ROWS, HeaderRow
from snapshot_assets.references.spreadsheet_numbers import lost_digits, plain_number, some
from snapshot_assets.references.values import DOI, YEAR

NO_HEADER = (
    f"none of its first {HEADER_WITHIN_ROWS} rows names a column Title, DOI, PMID or OpenAlex ID. "
    "Put that name above each such column."
)
SHORTEST_WRAPPED_LINE = 40
FEWEST_PMID_DIGITS = 5
"""Among other lines, where a smaller number is more likely that of a page or a row."""

_NUMBER = re.compile(r"\[(\d{1,5})\]\.? *|\(?(\d{1,5})[.):](?:\s+|$)")
_BULLET = re.compile(rf"(?:{_NUMBER.pattern}|[-*•–]\s+)?")
_HEADING = re.compile(
    r"(?:(?:full )?(?:references?|citations?)|bibliography|works cited|(?:included )?(?:studies|papers))\W*",
    re.I,
)
_LINK_LABELS = re.compile(
    r"(?:\[?(?:(?:View |PMC free )?[Aa]rticle|CAS|PubMed(?: Central)?|Cross[Rr]ef|Google Scholar|"
    r"Web of Science|DOI:?|doi:)\]?[ |]{0,9}){1,9}"
)
"""What comes along when references are copied from a publisher's page."""
_BETWEEN_IDENTIFIERS = re.compile(rf"(?:\s|[,;|](?=\W?(?:{DOI}|https?:|doi:|pmid:|W\d+\b)))+(?:OR\s+)?", re.I)
_END_OF_A_REFERENCE = re.compile(
    r"^(?:In|Retrieved|Available|Accessed|Epub|Erratum|Comment|Paper presented|Unpublished)\b|://|"
    r"\d ?[(,:;] ?\d|\d\.?$|\b(?:pp?|vol)\. |\b(?:Press|University|Publish\w+|thesis|dissertation)\b"
)
_OWN_LINES = (
    re.compile(rf"(?:(?:available|retrieved) (?:from|at):? )?(?:{DOI_LEAD})?{DOI}\S*", re.I),
    re.compile(r"PMID: ?\d+\.?"),
)
_FINISHED = re.compile(rf"(?:\d\)?\.|(?:https?://|{DOI})\S*[^\s/-]|PMID: ?\d+)$")


def list_entries(lines: Iterable[str]) -> list[Entry]:
    """Refuses text of which most is neither an identifier nor a reference."""
    items = list_items(lines)
    entries = one_each(items)
    if 2 * sum(map(_holds_cells, items, entries)) > len(items):
        raise InputError(f"its lines hold more than an identifier, and {NO_HEADER}")
    unknown = [entry.input for entry in entries if not _is_recognised(entry)]
    prose = [text for text in unknown if len(text) > LONGEST_LOOSE_TEXT and " " in text]
    is_most = len(unknown) > 1 and 2 * len(unknown) + (len(unknown) > 2) > len(entries)
    if prose or (is_most and not _are_titles(unknown)):
        raise unknown_format((prose or unknown)[0])
    return entries


def is_in_a_bibliography(header: HeaderRow, lines: Iterable[str]) -> bool:
    """A word such as "doi:" or "PubMed" that comes after a reference heads no table."""
    for line in islice(filter(str.strip, lines), HEADER_WITHIN_ROWS):
        if parse_citation(_BULLET.sub("", line.strip(), count=1)):
            return True
        if all(cell.strip() in line for cell in header.cells):
            break
    return False


def unknown_format(line: str) -> InputError:
    return InputError(
        f"it is text in a format that is not supported. Lines such as “{some([line])}” are neither "
        f"identifiers nor references. If they are titles, write Title on a line above them. "
        f"If it is a table, {NO_HEADER} Or export the references as RIS."
    )


def cell_entries(cells: Iterable[str]) -> list[Entry]:
    """As `list_entries`, but no cell goes on in the next."""
    return list_entries(line for cell in cells for line in (cell, ""))


def list_items(lines: Iterable[str]) -> list[str]:
    items = [piece for item in _items(map(unquoted, lines)) for piece in separated(item)]
    return items[1:] if items and _HEADING.fullmatch(items[0]) else items


def one_each(items: Sequence[str]) -> list[Entry]:
    entries = list(map(entry_from_text, items))
    numbers = [at for at, item in enumerate(items) if plain_number(item).isdecimal()]
    only_numbers = sum(entry.has_identifier for entry in entries) == sum(
        bool(entries[at].pmid) for at in numbers
    )
    for at in numbers:
        if only_numbers and 2 * (len(numbers) + sum(map(lost_digits, items[:100]))) > len(items):
            entries[at] = entry_from_text(f"pmid:{plain_number(items[at])}")._replace(input=items[at])
        elif len(plain_number(items[at])) < FEWEST_PMID_DIGITS:
            entries[at] = Entry(items[at])
    return entries


def separated(line: str) -> list[str]:
    """The identifiers of a line that holds nothing else, or the line. A DOI may hold any separator."""
    if not re.search(r"[\s,;|]", line) or plain_number(line).isdecimal():
        return [line]
    joined = re.sub(r"(?i)\b(doi|pmid):? +", r"\1:", line)
    between = _BETWEEN_IDENTIFIERS if "/" in line else re.compile(r"[\s,;|]+(?:OR\s+)?")
    pieces = [piece for part in between.split(joined) if (piece := part.strip(",;|\"'"))]
    numbers = all(re.fullmatch(rf"\d{{{FEWEST_PMID_DIGITS},9}}", piece) for piece in pieces[:3])
    if pieces[1:] and all(
        parse_id(p) or lone_identifier(p) or (p.isdecimal() and (numbers or len(p) > 6)) for p in pieces
    ):
        return pieces
    return [line]


def unquoted(line: str) -> str:
    """A line of a list, without what a spreadsheet adds when it saves one column."""
    line = (
        line.strip().strip(",;\t ")
        if not line.rstrip().endswith(",") or " " not in line.strip(", \n")
        else line.strip()
    )
    bare = line.rstrip(",;\t ")
    is_quoted = bare[:1] == bare[-1:] == '"' and '"' not in bare[1:-1].replace('""', "")
    return bare[1:-1].replace('""', '"') if is_quoted else line


def _items(lines: Iterable[str]) -> Iterator[str]:
    """Each item on one line, without its number. A reference may be wrapped over several."""
    item, last, number = "", "", None
    kept = (line for line in lines if not (line.startswith("#") or _LINK_LABELS.fullmatch(line)))
    top = list(islice(kept, HEADER_WITHIN_ROWS))
    # Once, a DOI without a label may be another study. Below several references, it is their style.
    bare_is_own = sum(" " in above and line.startswith("10.") for above, line in pairwise(top)) > 1
    for line, below in pairwise(chain(top, kept, [""])):
        found = _NUMBER.match(line)
        own = int(found[1] or found[2]) if found else None
        if last and (bare_is_own or not line.startswith("10.")) and _identifies(item, line, below):
            item += f" {line}" if not item.lower().endswith("doi.org/") else line
        elif not (line and last and _goes_on(item, last, line, number, own)):
            if item:
                yield item.rstrip(",")
            item, number = _BULLET.sub("", line, count=1) or line, own
        elif re.search(rf"(?:https?://|{DOI})(?:\S*[/-])?$", last) or (last[-1] == "-" and line[0].islower()):
            item += line
        else:
            item += f" {line}"
        last = line
    if item:
        yield item.rstrip(",")


def _identifies(item: str, line: str, below: str) -> bool:
    """Is `line` the DOI or PMID that the reference `item` lacks? Not if it begins a list of identifiers."""
    kind = " " in item and next((kind for kind in _OWN_LINES if kind.fullmatch(line)), None)
    if not kind or not parse_citation(item):
        return False
    cited, following = entry_from_text(item), lone_identifier(separated(below)[0])
    if following and (kind.fullmatch(below) or not any(other.fullmatch(below) for other in _OWN_LINES)):
        return False
    return not (cited.doi if kind is _OWN_LINES[0] else cited.pmid)


def _goes_on(item: str, last: str, line: str, number: int | None, own: int | None) -> bool:
    """Is `line` the rest of `item`? `number` and `own` are what each is numbered."""
    if len(last) < SHORTEST_WRAPPED_LINE or len(item) > LONGEST_CITATION or " " not in item:
        return False
    if own is not None and (
        own == 1 or not re.fullmatch(YEAR, str(own)) if number is None else own == number + 1
    ):
        return False
    if re.search(r"(?i)(?:(?:doi|pmid|from|at):|doi\.org/)$", last):
        return True
    if number is None and not (begins_with_names(item) or parse_citation(item)):
        return False
    if lone := lone_identifier(line):
        # Even above a list of identifiers, a wrapped reference keeps its own link.
        is_own = line.lower().startswith(("http", "doi")) and not (lone.openalex_id or re.search(DOI, item))
        return (is_own and item != last) or (number is not None and line.startswith("PMID"))
    if _reads_as_a_title(line) and _names_its_journal(item):
        return False
    if number is not None:
        return True
    if not re.search(YEAR, item):
        return not (item.endswith(".") and parse_citation(item) and parse_citation(line))
    return not (_FINISHED.search(last) or begins_with_names(line) or parse_citation(line) or line.isdecimal())


def _reads_as_a_title(line: str) -> bool:
    """Rather than as the end of a reference, which has numbers, a link or a publisher's name."""
    is_wordy = len(re.findall(r"\b[a-z]{4,}", line)) > 1 or len(line.split()) > 7
    return line[:1].isupper() and is_wordy and not _END_OF_A_REFERENCE.search(line)


def _are_titles(lines: Sequence[str]) -> bool:
    """Sentences end in a full stop, and the fields of an unknown format begin with labels that recur."""
    labels = [re.split(r"[:=\t]|(?<=[A-Z]{2}) ", line, maxsplit=1)[0] for line in lines]
    times = Counter(labels)
    titles = sum(
        _reads_as_a_title(line) and times[label] == 1 and not (line.endswith(".") or begins_with_names(line))
        for line, label in zip(lines, labels, strict=True)
    )
    return 4 * titles >= 3 * len(lines)


def _names_its_journal(item: str) -> bool:
    cited = parse_citation(item)
    after_title = item.partition(cited.title)[2] if cited and cited.year else ""
    return bool(re.search(r"\w\w.*[\d.]$", after_title))


def _is_recognised(entry: Entry) -> bool:
    """A slip in an identifier is still a line of a list."""
    return bool(
        entry.has_identifier
        or entry.author
        or re.fullmatch(r"(?=.*[\d/])(?:[^\s,;|]+|\d,\d+[eE]\+?\d+)", entry.input[:100])
    )


def _holds_cells(line: str, entry: Entry) -> bool:
    """Is this an identifier with something beside it? A DOI may itself hold commas and semicolons."""
    if re.search(r'\S[,;]"\w|\w"[,;]\S', line):
        return True
    cells = re.split(r"[\t,;]", line, maxsplit=200)
    if len(cells) == 1 or (entry.author and "\t" not in line):
        return False
    first, *rest = (lone_identifier(cell.strip('" ')) for cell in cells)
    if first and first.doi and not any(rest):
        return bool(re.search(rf"[,;][^,;\s]*\s|\t|[,;]{YEAR}\b", line))
    return bool(first) or any(rest)
