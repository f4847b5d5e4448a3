"""A reference as a bibliography prints it: APA, Vancouver, Harvard, Chicago, MLA, IEEE and their like."""

import re
from typing import NamedTuple

from snapshot_assets.references.values import YEAR, first_author

LONGEST_CITATION = 3000

_CAPITAL = r"[^\W\d_a-z]"
_PARTICLES = "van|von|der|den|de|del|della|di|da|dos|du|la|le|ter|ten|al|el|bin"
_WORD = rf"(?:(?:{_PARTICLES})[ -]|d['’]){{0,2}}{_CAPITAL}[\w'’‐-]+"
_FAMILY = rf"{_WORD}(?: {_WORD}){{0,3}}?"
_INITIALS = rf"{_CAPITAL}\.(?:[ -]{{0,2}}{_CAPITAL}\.){{0,3}}"
_ENDS_A_NAME = r"(?=[,.;:]| \(| and | &| et al| \d{4})"
_NAME = re.compile(
    rf"(?:{_FAMILY},? (?:{_INITIALS}|(?:{_CAPITAL}-?){{1,3}}(?: Jr| \d[nr]d)?{_ENDS_A_NAME})"
    rf"|(?P<initials_first>{_INITIALS} ?){_FAMILY}{_ENDS_A_NAME})(?:,? Jr\.)?"
)
_BETWEEN_NAMES = re.compile(r"[,;]? (?:and |& |(?:\. ?){3} ?|… ?)?(?:& )?")
_AFTER_NAMES = re.compile(r"(?:[,;]? (?:et al\b\.?|\(Eds?\.\)|editors?\b))?(?:; [^.]{1,150})?[.,:]? *")
_DATE = re.compile(rf"(?:\(({YEAR}|n\.d\.|in press)[a-z]?(?:, [^()]{{1,20}})?\)[.,:]?|({YEAR})[a-z]?[.,:]) +")
_QUOTED = re.compile(r"[“\"‘'](.{8,}?)(?:[,.]?[”\"’'][,.]|[,.][”\"’']|(?<=[?!])[”\"’'])(?: |$)")
_END_OF_TITLE = re.compile(
    r"(?<!\bvs)(?<!\bsp)(?<!\bspp)(?<!\bSt)(?<!\b[A-Z]\.[A-Z])\.(?: (?![a-z]{3})|$)"
    rf"|,? \({YEAR}\)|, (?:vol\. )?\d+ ?[(,:]| (?:https?://|doi:)"
)
_JOINERS = frozenset({"and", "et", "al", "of", "for", "on", "the", *_PARTICLES.split("|")})


class Citation(NamedTuple):
    title: str
    year: int | None
    author: str | None


def parse_citation(text: str) -> Citation | None:
    """None unless it begins with its authors and has a title."""
    if len(text) > LONGEST_CITATION or not (start := _after_authors(text)):
        return None
    date = _DATE.match(text, start)
    rest = text[date.end() if date else start :]
    if quoted := _QUOTED.match(rest):
        title = quoted[1]
    else:
        end = _END_OF_TITLE.search(rest)
        title, after = (rest[: end.start()], rest[end.end() :]) if end else (rest, "")
        # Where only a comma or a question mark ends the title, the journal's name has come with it.
        if not date and text[:start].endswith(", ") and ", " in title:
            title = title.rpartition(", ")[0]
        elif end and "? " in title and (after[:1].isdecimal() or end[0][0] == ","):
            title = title.rpartition("? ")[0] + "?"
    later = re.search(rf"(?<![\w/.:–-])({YEAR})(?![\w–/-]|\.\d)", rest.replace(title, "", 1))
    year = (date[1] or date[2]) if date else later and later[1]
    # "Hepatitis B: a review" also begins like a name.
    if not (title and (date or later or re.search(r" et al\b|(?i:\bdoi\b|\bpmid\b|in press)", text))):
        return None
    author = first_author(re.sub(rf"\(?{YEAR}.*", "", text[:start]))
    return Citation(title, int(year) if year and year.isdecimal() else None, author)


def begins_with_names(text: str) -> bool:
    return bool(_NAME.match(text))


def _after_authors(text: str) -> int:
    """Where the date or the title begins. 0 where the text does not begin with authors."""
    at, end = 0, 0
    while name := _NAME.match(text, at):
        end = name.end()
        between = _BETWEEN_NAMES.match(text, end)
        if not between or between[0] == " ":
            break
        at = between.end()
    # Whole given names and organisations have no pattern, but a date or a quotation follows them.
    mark = re.search(rf"(?<= )(?:{_DATE.pattern}|(?<=[.,] )[“\"‘])", text[:1000])
    if mark and mark.start() >= end and _only_names(text[end : mark.start()], after_names=bool(end)):
        return mark.start()
    if end:
        return found.end() if (found := _AFTER_NAMES.match(text, end)) else end
    group, _, rest = text.partition(". ")
    return len(group) + 2 if ". " in rest and re.search(YEAR, rest) and _only_names(group, False) else 0


def _only_names(text: str, after_names: bool) -> bool:
    words = re.findall(r"[^\W_][\w'’-]*", text)
    if after_names:  # a title in capitals must not pass for more authors
        return len(words) <= 2 or (text.startswith((",", ";")) and _only_names(text, False))
    return (
        bool(words)
        and all(word[0].isupper() or word in _JOINERS for word in words)
        and (len(words) <= 6 or "," in text)
    )
