"""Identifiers as spreadsheets save them, and as messages name them."""

import re
from collections.abc import Iterable

from snapshot_assets.core.text import printable

MOST_NAMED = 5
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'’ \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})?")
_WITH_EXPONENT = re.compile(r"([1-9])(?:[.,]([0-9]+))?[eE]\+?0?([1-8])")


def plain_number(text: str) -> str:
    """The digits of `123.0`, `1,230` or `1.23E+02`. Any other text, and a rounded number, stays as it is."""
    if _GROUPED.fullmatch(text):
        return re.sub(r"\D", "", text)
    if match := _WITH_EXPONENT.fullmatch(text):
        digits, length = match[1] + (match[2] or ""), int(match[3]) + 1
        return digits[:length] if len(digits.rstrip("0")) <= length <= len(digits) else text
    return re.sub(r"^([0-9]+)[.,]00?$", r"\1", text)


def lost_digits(text: str) -> bool:
    """`1.23E+07` stands for any of 100,000 numbers, and a guess would name a stranger's paper."""
    match = _WITH_EXPONENT.fullmatch(text)
    return match is not None and len(match[2] or "") < int(match[3])


def lost_digits_advice(texts: Iterable[str]) -> str:
    """Sentences to add to a message about these identifiers, if any has lost digits."""
    if not (rounded := list(filter(lost_digits, texts))):
        return ""
    return f" A spreadsheet lost digits of {some(rounded)}. Format the column as text, and enter them again."


def some(texts: Iterable[str]) -> str:
    """The first few, fit for one line of a message."""
    texts = list(texts)
    shown = (printable(text[:100]) for text in texts[:MOST_NAMED])
    return ", ".join(shown) + (f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else "")
