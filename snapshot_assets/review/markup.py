"""Plain text from titles and abstracts in which publishers left HTML, JATS or MathML.

An HTML parser would lose text here: in "p<a and b>c" or "<sic>" the brackets are no tags. So only known
tags go. Publishers also drop the spaces around tags, and those are put back.
"""

import html
import re
from html.entities import html5

import pyarrow as pa

from snapshot_assets.review.cells import mapped, where_matching

BLOCKS = (
    "abstract|abstracttext|blockquote|body|br|caption|dd|disp-formula|disp-quote|div|dl|dt|fig|graphic|h[1-6]"
    "|hr|html|label|li|list|list-item|ol|p|para|sec|section|subtitle|table|tbody|td|th|thead"
    "|title|tr|ul"
)
EMPHASES = (
    "a|b|big|bold|cite|code|em|emph|emphasis|ext-link|font|formula|i|inline-formula|inline-graphic|it|ital"
    "|italic|math|monospace|named-content|roman|sc|scp|small|span|strong|styled-content|tex|tex-math|tt|u"
    "|underline|uri|xref"
)
SCRIPTS = "sub|sup|inf|subscript|superscript"
MATHS = "mi|mn|mo|mrow|msub|msup|msubsup|mfrac|mtext|mspace|mstyle|msqrt|mover|munder|mfenced|semantics"

_TAG = (
    rf"<(/?)(?:(?:[a-z]\w*:)?({BLOCKS}|{EMPHASES}|{SCRIPTS}|{MATHS})|(?:mml|jats|ns\d+):[\w-]+)"
    r"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))*\s*/?>"""
)
_ONE_TAG, _TAGS = re.compile(_TAG, re.IGNORECASE), re.compile(f"(?:{_TAG})+", re.IGNORECASE)
_BLOCKS, _EMPHASES, _SCRIPTS = (set(names.split("|")) for names in (BLOCKS, EMPHASES, SCRIPTS))
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
_UNSHOWN = re.compile(r"<!--[^<>]*-->|<!\[CDATA\[|<(?:mml:)?annotation\b[^<>]*>[^<>]*</(?:mml:)?annotation>")
_WRITTEN_BREAK = re.compile(r"\r\\n|(?<!\\)\\n(?= |$)|(?<=[.:;,])\\n(?![a-z])")
_WORD_BEFORE, _WORD_AFTER = re.compile(r"[^\W_]*$"), re.compile(r"[^\W_]*")
_LOOK = 12


def plain_texts(texts: pa.Array) -> pa.Array:
    return where_matching(texts, r"<[A-Za-z/!]|&#?\w+;|\\n", lambda few: mapped(few, plain_text))


def plain_text(text: str) -> str:
    """`of<i>Apis</i>in CO<sub>2</sub> &amp; heat` is `of Apis in CO2 & heat`."""
    plain = _WRITTEN_BREAK.sub(" ", _ENTITY.sub(_character, text))
    if "<" in plain:
        plain = _UNSHOWN.sub("", plain.replace("]]>", "") if "<![CDATA[" in plain else plain)
        plain = _TAGS.sub(_gap, plain)
    return text if plain == text else " ".join(plain.split())


def _character(entity: re.Match[str]) -> str:
    """Some text was escaped two or three times over, as in `&amp;lt;`."""
    name = entity[1]
    return html.unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"&{name}")


def _gap(run: re.Match[str]) -> str:
    """What stands in place of neighbouring tags: a space if they part two words, and mostly nothing."""
    tags = [(bool(closing), name.lower()) for closing, name in _ONE_TAG.findall(run[0])]
    before, after = (
        run.string[max(0, run.start() - _LOOK) : run.start()],
        run.string[run.end() : run.end() + _LOOK],
    )
    left, right = _WORD_BEFORE.findall(before)[0], _WORD_AFTER.findall(after)[0]
    if any(name in _BLOCKS or re.fullmatch(r"h\d", name) for _, name in tags):
        return " "
    if any(name == "math" for _, name in tags):
        return " " if (right if tags[-1][0] else left or before.endswith(",")) else ""
    if (
        tags[-1] in ((False, "sup"), (False, "superscript"))
        and left.isdigit()
        and re.match(r"[-−–+]?\d", after)
    ):
        return "^"  # or 10 to the 5th would read as 105
    starts_a_word = len(right) > 1 and right[1:].islower()
    if tags[-1][0] and tags[-1][1] in _SCRIPTS:  # CO<sub>2</sub>uptake, but Na<sub>2</sub>Cr
        return " " if starts_a_word and right.isalpha() and (right.islower() or len(right) > 2) else ""
    if not any(name in _EMPHASES for _, name in tags) or tags[-1][1] in _SCRIPTS or not right:
        return ""
    if before.endswith((".", ",", ":", ";")):
        return " " if right[0].isalpha() else ""
    if tags[-1][0]:  # <i>Apis</i>in, but <i>Eco</i>RI and <b>B</b>ackground
        italic_symbol = len(left) == 1 and len(right) > 3 and tags[-1][1] in ("i", "em", "italic")
        parted = (len(left) > 1 or italic_symbol) if starts_a_word else len(left) > 3 and right.isupper()
        return " " if parted else ""
    return " " if len(left) > 1 and (len(right) > 1 or left[1:].islower()) and not left.isdigit() else ""
