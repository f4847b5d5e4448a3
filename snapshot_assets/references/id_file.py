"""Reads a reference file for `extract`, where it may list millions of identifiers of any dataset."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.paths import StrPath
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.fields import TABLE
from snapshot_assets.references.header import find_header
from snapshot_assets.references.lists import FEWEST_PMID_DIGITS, list_items, one_each
from snapshot_assets.references.read import entries_of, file_content, format_of
from snapshot_assets.references.tables import IDENTIFYING, column_entries, columns_of, header_merit

MOST_BYTES = 500_000_000
_PLAIN = (
    r"^(?:\d+|(?:https?://(?:(?:dx\.)?doi|openalex|orcid|ror)\.org/|https://pubmed\.ncbi\.nlm\.nih\.gov/|"
    r"pmid:|doi:)[\w./()-]+|[\w.()-]*[a-zA-DF-Z/-][\w./()-]*)$"
)
"""A line that needs no cleaning."""


class IdFile(NamedTuple):
    plain: pa.Array
    """Identifiers that were taken in bulk, as they are written."""
    entries: list[Entry]


def read_id_file(path: StrPath, *, of_works: bool = True) -> IdFile:
    """What `read_references` would read, but with no `Entry` made for a plain identifier.

    A bare number is a PMID only in a file `of_works`.
    """
    with file_content(path, MOST_BYTES) as content:
        if isinstance(content, str) and not format_of(content) and (listed := _as_list(content, of_works)):
            return listed
        ids: list[str] = []
        entries = entries_of(content, ids)
        return IdFile(pa.array(ids, pa.string()), entries)


def _as_list(text: str, of_works: bool) -> IdFile | None:
    """None unless most of its lines are plain identifiers."""
    header = find_header(text, header_merit)
    heading = header.cells[0].strip() if header else ""
    role = TABLE.roles[columns_of([heading])[0]] if header and len(header.cells) == 1 else None
    if header and role not in IDENTIFYING:
        return None
    lines = pc.utf8_trim(pc.split_pattern(pa.array([text]), "\n").flatten(), ' \t"')
    lines = lines.filter(pc.invert(pc.is_in(lines, pa.array(["", heading]))))
    is_plain = pc.and_not(pc.match_substring_regex(lines, _PLAIN), pc.match_substring(lines, "arxiv.org/"))
    if 2 * is_plain.true_count <= len(lines) or (header and pc.index(is_plain, True).as_py() > 0):
        return None
    plain, rest = lines.filter(is_plain), lines.filter(pc.invert(is_plain)).to_pylist()
    if of_works and (numbers := pc.ascii_is_decimal(plain)).true_count:
        if role != "pmid" and numbers.false_count:
            numbers = pc.and_(numbers, pc.greater_equal(pc.binary_length(plain), FEWEST_PMID_DIGITS))
        plain = pc.if_else(numbers, pc.binary_replace_slice(plain, 0, 0, "pmid:"), plain)
    return IdFile(plain, column_entries([heading, *rest], heading) if header else one_each(list_items(rest)))
