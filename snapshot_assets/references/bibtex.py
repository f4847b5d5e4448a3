"""BibTeX and BibLaTeX, as databases write them: with odd braces, bare quotes and commas left out.

BibTeX libraries refuse such an entry, or pass over it, for a flaw in a field that is not needed here.
"""

import functools
import logging
import re
from collections.abc import Iterator
from itertools import pairwise

from pylatexenc.latex2text import LatexNodes2Text  # type: ignore[import-untyped]

from snapshot_assets.core.errors import InputError
from snapshot_assets.references.entry import LONGEST_VALUE, Entry, entry_from_record
from snapshot_assets.references.fields import BIBTEX, field_name

logging.getLogger("pylatexenc").addHandler(logging.NullHandler())

ENTRY_START = r"@(?:\[[^\]\n]{0,200}\]|[\w -]{0,40})(?:\{|\((?=[^\s,()]{0,200}\s{0,9},))"
"""Semantic Scholar writes a list, or nothing, for the type. "@someone (" may begin a line of an abstract."""
_START = re.compile(rf"(?:^[ \t]*|(?<=\}})[ ,]?)({ENTRY_START})", re.MULTILINE)
_FIELD = re.compile(
    r"(?:,|(?<=[}\"])|^)(\s{0,80})([A-Za-z][\w:. -]{0,40})=\s{0,80}(?=[{\"]|\w+\s*(?:[,#}\n]|$))", re.M
)
_THROUGH_A_SPREADSHEET = re.compile(r'^(?:"\s*(?:@\w+[{(]|\w+\s*=\s*[{"])|@.*,[,;]+$)', re.MULTILINE)
_LATEX_PIECE = re.compile(r"""\\(?:[`'^"~=.]|[cvuHkr]\b) ?(?:\{\\?\w\}|\\?\w)|\\[a-zA-Z]+|\\.|[{}$]""")
"""An accent with its letter, another command, or a character that only groups."""


def bibtex_entries(text: str) -> Iterator[Entry]:
    if _THROUGH_A_SPREADSHEET.search(text):
        raise InputError(
            "a spreadsheet has added quotes or separators to it. Use the file as it was exported."
        )
    for start, following in pairwise([*_START.finditer(text), None]):
        if start is None or start[1][1:-1].strip().lower() in ("comment", "string", "preamble"):
            continue
        body = re.sub(r"(?m)^[ \t]*%.*", "", text[start.end() : following.start() if following else None])
        body, closer, after = body.rpartition("}" if start[1].endswith("{") else ")")
        record = list(_fields(body))
        unclosed = not closer or _FIELD.search(after) or (record and not _is_closed(record[-1][1]))
        # Some exports leave an entry open, which costs nothing while another follows it.
        if unclosed and not following:
            line = text.count("\n", 0, start.start(1)) + 1
            raise InputError(
                f"the BibTeX entry on line {line} is not closed, so the file may be cut short. "
                "Check its braces, or export the file again."
            )
        record = list(_fields(body + closer + after)) if unclosed else record
        yield entry_from_record(
            ((name, _text(name, value)) for name, value in record if name in BIBTEX.names),
            BIBTEX,
            fallback=re.split(r"[,\n]", body or after, maxsplit=1)[0],
        )


def _fields(body: str) -> Iterator[tuple[str, str]]:
    """A field begins where the value before it is closed, or at the start of a line whatever is open."""
    name, begun, counted, depth = "", 0, 0, 0
    is_balanced = _depth(body) == 0
    for found in _FIELD.finditer(body):
        depth, counted = depth + _depth(body[counted : found.start()]), found.start()
        before = body[max(begun, found.start() - 80) : found.start()].rstrip(", \t\n")
        is_closed = before.endswith(("}", '"')) or body[begun] not in '{"'
        begins_a_line = "\n" in found[1] or body[found.start() - 1] == "\n"
        is_plain = begins_a_line and (is_closed or body[found.end()] in '{"')
        if not name or is_plain or (is_closed and (depth <= 0 or not is_balanced)):
            if name:
                yield name, body[begun : found.start()]
            name, begun, depth = field_name(found[2]), found.end(), 0
    if name:
        yield name, body[begun:]


def _depth(text: str) -> int:
    return text.count("{") - text.count("\\{") - text.count("}") + text.count("\\}")


def _is_closed(value: str) -> bool:
    closer = {"{": "}", '"': '"'}.get(value[0], "")
    whole_lines = value.rstrip(" \t").endswith("\n")
    return value.rstrip(", \t\n").endswith(closer) and (whole_lines or _depth(value) <= 0)


def _text(name: str, value: str) -> str:
    value = value[:LONGEST_VALUE].strip().rstrip(", \t\n")
    value = value[1:-1] if value[:1] + value[-1:] in ("{}", '""') else value
    if BIBTEX.roles.get(name) in ("title", "author"):
        return _LATEX_PIECE.sub(lambda piece: _decoded(piece[0]), " ".join(value.split()))
    return value if name == "doi" else re.sub(r"\\url|[\\{}]", "", value.replace("$\\backslash$n", " "))


@functools.lru_cache(4096)
def _decoded(piece: str) -> str:
    """The same few pieces recur, and decoding whole titles would take most of the time."""
    if not piece.startswith("\\") or piece == "\\href":  # which the decoder cannot take without its arguments
        return ""
    return str(LatexNodes2Text().latex_to_text(piece + "{}" * 3))
