"""People's names as `Family, Given`, which RIS, BibTeX and Meta CSV all want. OpenAlex has `Given Family`.

A name without a comma is an organisation, or a single word.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.review.cells import mapped

ORGANISATION_WORDS = (
    "academy|administration|agency|alliance|association|authority|collaborat[a-z]+|commission|committee"
    "|consortium|corporation|department|federation|foundation|group|hospital|initiative|institute"
    "|investigators|laboratory|ministry|nations|network|organi[sz]ation|programme|project|society|study"
    "|trialists|union|university"
)
ALSO_FAMILY_NAMES = "bank|board|center|centre|college|council|force|office|panel|team"
PARTICLES = (
    "'t ’t abu al bin da dal das de degli dei del della den der des di do dos du el ibn la las le los st. "
    "te ten ter van vande vanden vander von zu zur"
)
SHORT_FAMILY_NAMES = (
    "cao chan chen cheng choi fu gao gu guo han he ho hu huang kim lee li lin liu lu luo ma ng park song su "
    "sun wang wong wu xu yang yu zhang zhao zheng zhou zhu"
)
"""Before these, "Da" or "Le" is a syllable of the given name. In capitals they are no initials."""

_PARTICLES, _SHORT_FAMILY_NAMES = set(PARTICLES.split()), set(SHORT_FAMILY_NAMES.split())
_ORGANISATION = re.compile(rf"(?i:\b({ORGANISATION_WORDS})\b)| (and|for|of|the|&) ")
_PERHAPS_ORGANISATION = re.compile(rf"(?i) ({ALSO_FAMILY_NAMES})$")
_SUFFIX = re.compile(r"(.+ [^ ,]+),? (Jr\.?|Sr\.?|II|III|IV|Filho|Neto|J[uú]nior)")
_FAMILY_COMES_FIRST = re.compile(r"[\u3400-\u9fff\uac00-\ud7af]+ \S+|\S+ \S+ \S+(вна|вич)")
_SYLLABLE = re.compile(r"[^AEIOU]{1,2}[AEIOU][A-Z]*")
_ORDINARY = r"^(?:[A-Z][a-zß-ž]+|(?:[A-Z]\.?)+)(?: (?:[A-Z]\.?)+)* [A-Z][a-zß-ž]{2,}$"
_TELLING_END = rf"(?i)(^| )({ORGANISATION_WORDS}|{ALSO_FAMILY_NAMES}|filho|neto|j[uú]nior)( |$)"


def family_first(names: pa.Array) -> pa.Array:
    """`inverted` for a column. Most names are `Ada B. Lovelace`, and those Arrow turns round itself."""
    words = pc.split_pattern(names, " ", max_splits=1, reverse=True)
    family = pc.binary_join(pc.list_slice(words, 1), "")
    turned = pc.binary_join_element_wise(family, pc.list_element(words, 0), ", ")
    ordinary = pc.and_not(*(pc.match_substring_regex(names, rule) for rule in (_ORDINARY, _TELLING_END)))
    others = pc.invert(ordinary).fill_null(False)
    return pc.replace_with_mask(turned, others, mapped(names.filter(others), inverted))


def inverted(name: str) -> str:
    """`Carlo La Vecchia` is `La Vecchia, Carlo`, and `Hindle P` is `Hindle, P`."""
    name = " ".join(re.sub(r" \(\d+\)$", "", name).split())
    if _ORGANISATION.search(name) or (_PERHAPS_ORGANISATION.search(name) and "." not in name):
        return name
    if suffixed := _SUFFIX.fullmatch(name):
        rest = inverted(suffixed[1])
        return rest.replace(",", f" {suffixed[2]},", 1) if "," in rest else name
    words = name.split(" ")
    if "," in name or len(words) == 1:
        return name
    if _FAMILY_COMES_FIRST.fullmatch(name):
        return name.replace(" ", ", ", 1)
    end = len(words)
    while end and _is_initials(words[end - 1]):
        end -= 1
    if 0 < end < len(words) and not _is_initials(words[0]):
        return f"{' '.join(words[:end])}, {' '.join(words[end:])}"
    start = len(words) - 1
    while start > 1 and _joins_family(words[start - 1], words[-1]):
        start -= 1
    if start > 2 and words[start - 1] in ("y", "i", "e"):  # Ortega y Gasset
        start -= 2
    if words[0].islower() and words[0] in _PARTICLES and start == 1:  # van Gogh
        return name
    return f"{' '.join(words[start:])}, {' '.join(words[:start])}"


def _is_initials(word: str) -> bool:
    letters = re.sub(r"[.\-‐]", "", word)
    if not (letters.isupper() and letters.isalpha()):
        return False
    if "." in word:
        return len(letters) <= 4
    is_a_name = letters.lower() in _SHORT_FAMILY_NAMES or (len(letters) == 3 and _SYLLABLE.fullmatch(letters))
    return len(letters) <= 3 and not is_a_name


def _joins_family(word: str, last: str) -> bool:
    particle = word.rpartition("-")[2]  # Claahsen-van der Grinten
    if particle.islower():
        return particle in _PARTICLES and (word == particle or particle in ("van", "von", "de"))
    return word.lower() in _PARTICLES and last.lower() not in _SHORT_FAMILY_NAMES
