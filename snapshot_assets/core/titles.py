"""Titles as they are compared, and the stem by which a title is looked up.

Indexes store a hash of each stem, so a change to what `title_stem` gives is a change of the index format.
"""

import functools
import html
import re
import sys
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

SHORTEST_STEM, LONGEST_STEM = 8, 30
"""In consonants and digits: about two words, and about eight."""
BREAKS = ".:;?!(["
"""What may begin a subtitle. So may a dash after a space."""
MARKUP = "<&\\"
WORTH_A_KERNEL = 200_000
"""Python takes about as long over so many titles as Numba takes to load."""

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma sigma "
    "tau upsilon phi chi psi omega"
)
GREEK_LETTERS = _GREEK.split()
_PLAINER = str.maketrans(
    dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", GREEK_LETTERS, strict=True))
    | dict(zip("øłđðıħ—―。–‐−‘’", "olddih:::---''", strict=True))
    | {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th"}
)
_UNSEEN = ("Mn", "Mc", "Me", "Cf")
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_TAG = re.compile(r"</?[a-zA-Z][\w:-]*(?:\s+[\w:-]+=[^<>]*|\s*/)?>|\\(?:(?:text|math)[a-z]{2,4}|rm|it)\b")
_LABEL = re.compile(r"[\[ ]*(?:retracted|withdrawn|removed)(?: article| chapter)? ?[:\]] *")
LABEL_STARTS = (b"rtrc", b"wthd", b"rmvd")
"""How a stem would begin if its label were left on."""
NOT_IN_A_STEM = bytes(c for c in range(128) if not chr(c).isalnum() and chr(c) not in BREAKS) + b"aeiou"
STEM_LETTERS = bytes.maketrans(b"z" + BREAKS.encode(), b"s" + b":" * len(BREAKS))
"""For `bytes.translate`, which is ten times quicker than that of text."""


def plain_title(title: str) -> str:
    """In lower case, without markup, accents or a "RETRACTED:" label, and with Greek letters spelt out."""
    if "&" in title:
        title = html.unescape(html.unescape(title)).replace("&", " and ")  # many are escaped twice
    if "<" in title or "\\" in title:
        title = _TAG.sub("", title)
    if not title.isascii():
        title = _NOT_ASCII.sub(lambda found: plain_character(found[0]), title)
    title = title.lower()
    return title[label.end() :] if (label := _LABEL.match(title)) else title


@functools.lru_cache(4096)
def plain_character(character: str) -> str:
    if character in "™℠":  # which would become letters
        return " "
    parts = unicodedata.normalize("NFKD", character).lower().translate(_PLAINER)
    kept = (c if c.isalnum() or c.isascii() else " " for c in parts if unicodedata.category(c) not in _UNSEEN)
    return unicodedata.normalize("NFC", "".join(kept))  # Hangul becomes syllables again


def title_stem(plain: str) -> str:
    """The first consonants and digits of a plain title, up to its subtitle.

    So a stem survives a lost subtitle, a title cut short, and "haemorrhage" for "hemorrhage".
    """
    stem = ""
    for part in plain.replace(" -", ":").encode().translate(STEM_LETTERS, NOT_IN_A_STEM).decode().split(":"):
        stem += part
        if len(stem) >= SHORTEST_STEM:
            break
    return stem[:LONGEST_STEM]


def expect_titles(count: int) -> None:
    """Load the kernel if that many titles are worth it, however small the batches that they come in."""
    if count >= WORTH_A_KERNEL:
        import snapshot_assets.core.title_kernel  # noqa: F401


def title_stems(titles: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The stem of each title as it stands in a record. Null where it has none."""
    texts = (titles.combine_chunks() if isinstance(titles, pa.ChunkedArray) else titles).cast(pa.string())
    if len(texts) < WORTH_A_KERNEL and f"{__package__}.title_kernel" not in sys.modules:
        return _one_by_one(texts)
    from snapshot_assets.core.title_kernel import simple_stems

    stems, left = simple_stems(texts)
    return pc.replace_with_mask(stems, left, _one_by_one(texts.filter(left))) if left.true_count else stems


def _one_by_one(titles: pa.Array) -> pa.Array:
    return pa.array([title_stem(plain_title(text or "")) or None for text in titles.to_pylist()], pa.string())
