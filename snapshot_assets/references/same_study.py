"""The one rule for whether two descriptions, each a title, a year and a first author, are of one study.

A wrong match is worse than none, so whatever a title lacks must be made up by the author and the year.
"""

import difflib
import functools
import os
import re
import string
from enum import Enum
from itertools import filterfalse
from typing import NamedTuple

from snapshot_assets.core.titles import (
    GREEK_LETTERS,
    LONGEST_STEM,
    NOT_IN_A_STEM,
    SHORTEST_STEM,
    STEM_LETTERS,
    plain_title,
    title_stem,
)
from snapshot_assets.references.values import word_count

MOST_YEARS_APART = 2
"""Between appearing online and in an issue. More than one needs the same title and the same author."""
FEW_WORDS, MANY_WORDS = 4, 8
LONGEST_TITLE = 1000

_NOT_WORDS = bytes(code if code > 127 or chr(code).isalnum() else ord(" ") for code in range(256))
_FILLERS = frozenset({"the", "and", "plus", "an"})
_BARE = frozenset(
    re.findall(
        r"\w+",
        """a abstract abstracts acknowledgements acknowledgments addendum afterword al an and announcement
        announcements appendix article author authors available back bibliography board book books brief by
        case chapter chief closing column comment commentary comments concluding conclusion conclusions
        conference contents contributors correction corrections correspondence corrigendum cover discussion
        editor editorial editors errata erratum et for foreword from front general guest highlights in index
        information introduction introductory invited issue letter letters list literature materials matter
        meeting memoriam message methods news no not note notes notice obituary of on opening oral overview
        page poster posters preface presentations president proceedings re reader readers received references
        rejoinder remarks replies reply report reports research respond response results retraction review
        reviewers reviews s section session special summary supplement table the this title to unknown
        untitled views""",
    )
)
_SUBTITLE = re.compile(r"[.:;?!(\[]| -")
_NOTICE = (
    r"repl(?:y|ies)|respon(?:se|ds?)|rejoinder|comment(?:s|ary)?|errat(?:um|a)|corrigend(?:um|a)|"
    r"corrections?|retraction|addendum|expression of concern|editorial|discussion|supplement(?:ary)?|update"
)
# A subtitle that makes another publication of it. Web of Science ends a correction with "(vol 3, pg 9".
_ANOTHER_PAPER = re.compile(
    rf"^\W*(?:\w+\W+){{0,3}}(?:{_NOTICE})(?:\W*$| to\b| on\b| by\b| from\b)|^\W*(?:{_NOTICE})\b|"
    r"\b(?:errat(?:um|a)|vol \d+\W+pg|(?:part|pt)\W+(?:\d|[ivx]+|[a-d]|one|two|three)|"
    r"protocol|follow\W?up)\b|"
    r"^\W*(?:\d\d?|[ivx]+) ?(?:[.:)]|$)"
)
_IS_NOTICE = re.compile(r"\b(?:errat|corrigend|correction|retract|addendum|withdraw|concern|vol \d+\W+pg)")
# MEDLINE ends a study's own title with where its correction or a comment on it appeared.
_POINTER = re.compile(
    r"(?<=.)\[(?:see comments?\]|"
    r"(?:published )?(?:errat\w+|correction|retract\w+|update) (?:appears? )?in\b).*"
)
_BRACKETED = re.compile(r"(?<=\w)[\W_]{0,5}\[([^\[\]]*)\][ .]*$")
_SPELLINGS = (("ae", "e"), ("oe", "e"), ("our", "or"), ("z", "s"), ("ll", "l"))
_UNSTEADY = re.compile(
    rf"^(?:.|{'|'.join([*sorted(_FILLERS), *GREEK_LETTERS])})$|\d|ae|oe|our|[iy][sz](?:ed?|ation)$"
)
_ARTICLE = re.compile(r"^\W*(?:the|an?) ")
_GROUP = frozenset(
    re.findall(
        r"\w+",
        """academy anon anonymous association author authors authorship center centers centre college
        committee collaboration collaborative collaborators consortium council force group institute
        investigators network organisation organization society study team unknown""",
    )
)
_NO_NAMES = frozenset(
    {
        *string.ascii_lowercase,
        "jr",
        "sr",
        "ii",
        "iii",
        "et",
        "al",
        "md",
        "phd",
        "dr",
        "van",
        "von",
        "der",
        "de",
    }
)
_MISSING = ("NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "NULL", "null")
_OTHER_AUTHORS = re.compile(r"(?: & .*| et al\.)? \((?:-?\d+|n\.d\.)\)$")


class Description(NamedTuple):
    plain: str
    """As `plain_title` gives it."""
    year: int | None
    author: str | None

    @classmethod
    def of(cls, title: str | None, year: int | None, author: str | None) -> "Description":
        return cls(_own_title(title or ""), year or None, author)


class Unlike(Enum):
    TITLE = "the titles differ"
    BARE = "the title says too little"
    YEAR_OR_AUTHOR = "the title fits, but the year or the author differs or is lacking"


class Likeness(NamedTuple):
    """Of two, the greater is the better match."""

    same_author: bool
    close_in_time: bool
    same_title: bool
    same_year: bool


def compare(one: Description, other: Description, most_years: float = MOST_YEARS_APART) -> Likeness | Unlike:
    words, others = _words(one.plain), _words(other.plain)
    same_title = "".join(words) == "".join(others) or bool(_readings(one.plain) & _readings(other.plain))
    shared = min(words, others, key=len) if same_title else _nearly_shared(one.plain, other.plain)
    if shared is None:
        return Unlike.TITLE
    if (size := _size(shared)) < 2:
        return Unlike.BARE
    author = same_author(one.author, other.author)
    gap = abs(one.year - other.year) if one.year and other.year else None
    close = gap is not None and gap <= 1
    if author is False:
        enough = False
    elif size < FEW_WORDS:
        enough = bool(author) and close
    elif same_title:
        enough = gap is None or close or (gap <= most_years and (author or most_years > MOST_YEARS_APART))
    else:
        enough = (close or gap is None) if author else (close and size >= MANY_WORDS)
    return Likeness(bool(author), close, same_title, gap == 0) if enough else Unlike.YEAR_OR_AUTHOR


def titles_differ(one: str | None, other: str | None) -> bool:
    """Are under half of the shorter title's words in the other? It only prompts a second look."""
    first, second = (set(re.findall(r"\w{3,}", _own_title(title or ""))) for title in (one, other))
    return 2 * len(first & second) < min(len(first), len(second)) > 1


def is_bare(plain: str) -> bool:
    """Is it a title, such as "Editorial" or "Authors' reply", that names no work whoever wrote it?"""
    return _size(_words(plain)) < 2


def is_notice(plain: str) -> bool:
    return bool(_IS_NOTICE.search(plain))


def other_stems(plain: str) -> set[str]:
    """The stems that the work would have if its record worded or punctuated this title otherwise."""
    stems, stem = set(), ""
    words = plain.encode().translate(_NOT_WORDS).translate(STEM_LETTERS, NOT_IN_A_STEM.replace(b" ", b""))
    for word in words.decode().split():  # its subtitle may begin at any word
        stem += word
        if len(stem) >= SHORTEST_STEM:
            stems.add(stem[:LONGEST_STEM])
        if len(stem) >= LONGEST_STEM:
            break
    bare = _ARTICLE.sub("", plain)
    variants = {bare, f"the {bare}", plain.replace(" plus", ""), plain.replace("+", " plus ")}
    return stems | set(map(title_stem, (variants | set(_without_notes(plain))) - {plain})) - {""}


def search_words(title: str, *, subtitle: bool) -> str:
    """The words of a title that any record of its work can be expected to have, for a search engine."""
    plain = _own_title(title)
    plain = _without_notes(plain)[0]
    if plain.endswith("..."):
        plain = plain.rpartition(" ")[0]
    cuts = (plain[: found.start()] for found in _SUBTITLE.finditer("" if subtitle else plain))
    words = _words(next((cut for cut in cuts if _size(_words(cut)) >= 2), plain))
    as_typed = set(re.findall(r"\w+", title.lower()))
    steady = [word for word in words if word in as_typed and not _UNSTEADY.search(word)]
    return " ".join(steady if len(steady) >= FEW_WORDS else words)


def cited_author(citation: str | None) -> str | None:
    """The first author in a record's `citation`, such as "Ilse Varga et al. (2019)"."""
    return citation and _OTHER_AUTHORS.sub("", citation)


def same_author(one: str | None, other: str | None) -> bool | None:
    """Do they share a family name, whichever way round they are written? None where that cannot be told."""
    names, others = name_words(one or ""), name_words(other or "")
    if not names or not others:
        return None
    if names[-1] in others or others[-1] in names:
        return True
    if names[-1].isascii() != others[-1].isascii():  # in two scripts
        return None
    pairs = ((names[-1], others), (others[-1], names))
    return any(_respelt(family, rest) for family, rest in pairs)


def _respelt(family: str, names: tuple[str, ...]) -> bool:
    """Müller and Mueller, McDonald and Mc Donald, or a letter that an old export lost."""
    spellings = [*names, "".join(names[-2:]), "".join(names[-3:])]
    return len(family) > 3 and bool(difflib.get_close_matches(family, spellings, 1, 0.85))


@functools.lru_cache(4096)
def name_words(author: str) -> tuple[str, ...]:
    """The words of a name, without initials. Empty for a group, which databases credit in different ways."""
    words = [] if author in _MISSING else author[:200].partition(",")[0].split()
    # Springer runs its authors together, as in "Ilse VargaBen Okoro".
    words[:0] = re.findall(r"(?<= )(\w*[^\W_A-Z])[A-Z]\w+ ", " ".join(words))[:1]
    spelt = [word for word in words if len(word) > 3 or not word.isupper()]
    plain = plain_title(" ".join(spelt if any(len(word.strip(".")) > 1 for word in spelt) else words))
    names = _words(plain.replace("'", ""))
    return tuple(filterfalse(_NO_NAMES.__contains__, names)) if _GROUP.isdisjoint(names) else ()


def _own_title(title: str) -> str:
    plain = plain_title(title[:LONGEST_TITLE])
    return _POINTER.sub("", plain) if "[" in plain else plain


def _words(plain: str) -> list[str]:
    return plain.encode().translate(_NOT_WORDS).decode().split()


def _size(words: list[str]) -> int:
    """In words. Those that any journal puts above many pieces count for nothing by themselves."""
    if all(map(str.isdecimal, filterfalse(_BARE.__contains__, words))):
        return 0
    return len(words) if len(words) >= MANY_WORDS else word_count(words)


def _letters(plain: str) -> str:
    """Without what databases add, drop or spell in their own way."""
    letters = "".join([word for word in _words(_ARTICLE.sub("", plain)) if word not in _FILLERS])
    for british, american in _SPELLINGS:
        letters = letters.replace(british, american)
    return letters


def _readings(plain: str) -> set[str]:
    return set(map(_letters, _without_notes(plain)))


def _without_notes(plain: str) -> list[str]:
    """Without a "[Review]" or "[German]" at its end, and then its title in another language, if any."""
    others = []
    while "[" in plain and (note := _BRACKETED.search(plain)) and not _ANOTHER_PAPER.search(note[1]):
        plain = plain[: note.start()]
        others += [note[1]] * (_size(_words(note[1])) >= FEW_WORDS)
    return [plain, *others]


def _nearly_shared(one: str, other: str) -> list[str] | None:
    """The words in common, if one title lacks the other's subtitle, is cut short, or has one slip."""
    shorter, longer = sorted(
        (_without_notes(plain)[0] for plain in (one, other)), key=lambda t: len(_letters(t))
    )
    letters, whole = _letters(shorter), _letters(longer)
    if whole.startswith(letters):
        if shorter.rstrip().endswith("...") or len(shorter) > 200:
            return _words(shorter)
        for found in _SUBTITLE.finditer(longer, len(letters)):
            if (head := _letters(longer[: found.start()])) == letters:
                return None if _ANOTHER_PAPER.search(longer[found.start() :]) else _words(shorter)
            if len(head) > len(letters):
                break
    same = len(os.path.commonprefix([letters, whole]))  # noqa: RUF071
    ends = {letters[same:], letters[same + 1 :]} & {whole[same:], whole[same + 1 :]}
    differing = set(_words(shorter)) ^ set(_words(longer))
    # In a short word or a number, one character is the whole difference: "type II", "IL-6", "men".
    slip = ends and all(word in _FILLERS or (len(word) > 4 and word.isalpha()) for word in differing)
    return _words(shorter) if slip else None
