"""What one field's text holds: a DOI, a PMID, a year, a first author or a screening decision."""

import difflib
import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal
from urllib.parse import unquote

from snapshot_assets.core.identifiers import doi_candidates, parse_pmid, without_punctuation
from snapshot_assets.references.spreadsheet_numbers import plain_number

Decision = Literal["include", "exclude", "undecided"]

DOI = r"(?<![\d.])10\.\d+(?:\.\d+){0,5}/"
YEAR = r"(?:1[5-9]|20)\d\d"
PLAIN_DOI = re.compile(r"(?:https://doi\.org/)?10\.[0-9]{1,9}/[\w./()-]{1,300}")
NOT_TEXT = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff](?:(?<=\x1b)\[[\d;]{0,20}m)?")
"""A control character, or a terminal's code for a colour."""
_LATEX = {"less": "<", "greater": ">", "underscore": "_", "endash": "-", "asciitilde": "~"}
_LATEX_IN_DOI = re.compile(rf"\\text({'|'.join(_LATEX)}) ?|\\url|[\\{{}}$]")
_NEXT_DOI = re.compile(rf"[,;|]+(?={DOI}|https?:|doi:)", re.I)
_WRAPPED_DOI = re.compile(rf"(\S*{DOI}(?:\S*[/._:-])?) (?!{DOI})([\w.()/:;<>-]*\d[\w.()/:;<>-]*)")
_DOI_IN_URL = re.compile(
    rf"https?://\S*?(?:/|[?&;](?:doi|id|rft_id)=(?:info:)?(?:doi[:/])?)({DOI}[^?&#\s]+)", re.I
)
_PAGE_OF_A_DOI = re.compile(
    r"(?:/(?:full|fulltext|abstract|abs|e?pdf|meta|html|summary|references|asset|suppl_file)\b.*|;jsessionid.*"
    r"|(?:\.(?:pdf|html?|xml|full|abstract|short|long|full-text))+)$"
)
_PMID_LABEL = r"\b(?:pmid|pubmed(?: ?id)?|medline)[: ] ?(\d{1,9})\b(?![.,]\d)"
_PMID_IN_LINK = re.compile(
    rf"^(?:.*[,;|] ?)?{_PMID_LABEL}|^(\d+) ?\[pmid\]"
    r"|ovid.*[?&]D=(?:med|mes|prem|pmnm|ppez)\w*&.*\bAN=(\d+)|ebsco.*\bdb=(?:mnh|cmedm|mdc)&AN=(\d+)"
    r"|(?:europepmc\.org/(?:abstract|article)/med/|ncbi[.-]nlm[.-]nih[.-]gov\S*(?:list_uids=|/pubmed/(?:\?term=)?)"
    r"|pubmed-ncbi-nlm-nih-gov[^/]*/)(\d+)(?![\w%+])",
    re.I,
)
_LABELLED_DOI = re.compile(rf"(?:\bdoi[: ]\s?|doi\.org/)({DOI}\S+)", re.I)
_OTHER_PAPERS = re.compile(
    r"\b(?:erratum|comment|update|retraction|republished|reprint) (?:in|on|of|for):.*?(?=\bPMID|$)"
    r"| ?\[(?:published correction appears|retracted) in\b[^\[\]]*\]",
    re.I,
)
_VERDICT = re.compile(
    r"(?P<exclude>excl(?:uded?)?|irrelevant|not (?:relevant|included?))\b(?!\?|/| or )"
    r"|(?P<include>incl(?:uded?)?|relevant)(?=\.?$|\s*[:;,(]|\s+[-–])"
)
_ANSWERS: dict[str, Decision] = {
    **dict.fromkeys(("yes", "y", "true", "1"), "include"),
    **dict.fromkeys(("no", "n", "false", "0"), "exclude"),
}
_NO_VERDICT = re.compile(
    r"\W*$|.*\?|-1(?:[.,]0+)?$|incl\w*(?:/| or )excl|excl\w*(?:/| or )incl"
    r"|(?:maybe|un(?:decided|sure|clear|certain|known|screened|rated|reviewed|label+ed)|conflict\w*|pending"
    r"|awaiting|not[ _](?:seen|screened|sure|decided|yet)|can(?:['’]|no)t tell|n/?a|nan|null|none|tbd)\b"
)
_VERDICT_WORDS = ("include", "included", "exclude", "excluded")
# The year and month come first. Numbers have had five digits since 2015, which shows a 0 that was dropped.
_MONTH = "(?:0[1-9]|1[0-2])"
_ARXIV_ID = (
    rf"(?:(?P<archive>[a-z-]{{2,12}})(?:\.[a-z-]{{2,12}})?(?P<old>/\d\d{_MONTH}\d{{3}})"
    rf"|(?P<new>(?:0[7-9]|1[0-4]){_MONTH}\.\d{{4}}|(?:1[5-9]|[2-9]\d){_MONTH}\.\d{{5}}))"
    r"(?:v\d+)?(?![\w-]|\.\d)"
)
_BARE_ARXIV = re.compile(_ARXIV_ID, re.I)
_LABELLED_ARXIV = re.compile(rf"\barxiv(?:[: ] ?|\.org/(?:abs|pdf|html)/){_ARXIV_ID}", re.I)


def doi_in(text: str) -> str | None:
    """The first DOI in a field that is meant for one, as it is written but for LaTeX and entities."""
    if "10." not in text:
        return None
    if PLAIN_DOI.fullmatch(text):
        return text
    text = _LATEX_IN_DOI.sub(lambda found: _LATEX.get(found[1], ""), text.replace("$\\backslash$n", " "))
    text = re.sub(r"&#?\w{2,6};", lambda found: html.unescape(found[0]), text)
    words = _NEXT_DOI.sub(" ", unwrapped(text)).split()
    for place, word in enumerate(words):
        if doi := word if doi_candidates(word) else doi_in_url(word):
            # A row that has shifted can put a sentence here, whose DOI is another paper's.
            is_prose = sum(before.rstrip(".,:").isalpha() for before in words[:place]) > 2
            return None if is_prose else doi.rstrip(",;") if words[1:] else doi
    return None


def unwrapped(text: str) -> str:
    """A DOI that a line break has left with a space in it, made whole. Any other text stays as it is."""
    wrapped = " " in text and len(text) < 200 and _WRAPPED_DOI.fullmatch(text)
    return wrapped[1] + wrapped[2] if wrapped and not re.fullmatch(YEAR, wrapped[2]) else text


def doi_in_url(url: str) -> str | None:
    """The DOI in the address of a publisher's page or of a library's link resolver."""
    found = _DOI_IN_URL.match(unquote(re.sub("%23", "%2523", url[:2000])))
    doi = _PAGE_OF_A_DOI.sub("", found[1]).rstrip("/") if found else ""
    if doi.startswith("10.1101/"):  # bioRxiv and medRxiv add the version
        doi = re.sub(r"v\d+$", "", doi)
    if doi.startswith("10.1093/") and "oup" in url:  # Oxford adds its own number of the article
        doi = re.sub(r"/\d{6,}(?:/.*)?$", "", doi)
    # The Cochrane Library gives each of its records of other people's trials an address like a DOI's.
    return doi if doi_candidates(doi) and not doi.startswith("10.1002/central/") else None


def arxiv_doi(text: str, *, bare: bool = False) -> str | None:
    """The DOI of an arXiv ID or link in the text. With `bare`, an ID alone needs no label."""
    found = _LABELLED_ARXIV.search(text) or (_BARE_ARXIV.fullmatch(text) if bare else None)
    return found and f"10.48550/arXiv.{found['new'] or found['archive'].lower() + found['old']}"


def pmid_in(text: str) -> str | None:
    """The digits in a field that is meant for a PMID. ProQuest writes its own number first."""
    text = unicodedata.normalize("NFKC", text)  # East Asian keyboards type wide digits
    number = plain_number(re.sub(r"^\d+; (?=\d+$)| ?\[http.*", "", text.strip("='\"")))
    pmid = parse_pmid(number, bare=True)
    return str(pmid) if pmid else marked_pmid(text)


def marked_pmid(text: str) -> str | None:
    """The PMID in a link, or in a value such as `MEDLINE:12` that says what it is."""
    found = _PMID_IN_LINK.search(text[:500])
    pmid = parse_pmid(found[found.lastindex or 0], bare=True) if found else parse_pmid(text)
    return str(pmid) if pmid else None


def without_other_papers(reference: str) -> str:
    """PubMed adds where a correction or a comment appeared, with its year and its DOI."""
    return _OTHER_PAPERS.sub("", reference)


def labelled_identifiers(text: str) -> tuple[str | None, str | None]:
    """The DOI and the PMID that a reference gives as its own. One in its title comes before them."""
    dois = _LABELLED_DOI.findall(without_other_papers(text))
    pmid = re.search(_PMID_LABEL, text, re.I)
    return (doi_in(without_punctuation(dois[-1])) if dois else None), (pmid_in(pmid[1]) if pmid else None)


def words_in(text: str) -> str:
    """A title or a name on one line, mended if UTF-8 was once read as Windows-1252, as spreadsheets do."""
    if not text.isascii():
        from ftfy import fix_encoding

        text = unicodedata.normalize("NFC", fix_encoding(text))
    return " ".join(text.split())


def year_in(text: str) -> int | None:
    found = re.search(rf"(?<!\d)({YEAR})(?:[01]\d(?:[0-3]\d)?)?(?!\d)", text[:200])
    return int(found[1]) if found else None


def first_author(authors: str) -> str | None:
    """Up to the first comma, which leaves either a family name or a whole name."""
    first = re.split(r"[,;|\n&…]| and | et al\b", authors[:300].lstrip("[ "), maxsplit=1)[0]
    return words_in(first).strip("'\"[] ") or None


def word_count(words: Sequence[str]) -> int:
    """Chinese, Japanese and Thai have no spaces, and a word to about two characters."""
    return sum(max(1, len(word) // 2) if word[-1] >= "\u0e00" else 1 for word in words)


def verdict_in(text: str) -> Decision | None:
    """From a cell that says so in words, such as `Include` or `exclude (wrong population)`."""
    found = _VERDICT.match(unicodedata.normalize("NFKC", text[:100]).lower())
    return ("include" if found["include"] else "exclude") if found else None


def decision_in(text: str) -> Decision | None:
    """From a cell that is meant for one, where `yes` and `1` will do too."""
    word = re.split(r"\s*[:;,(]|\s+[-–]", plain_number(text.lower()), maxsplit=1)[0]
    return verdict_in(text) or _ANSWERS.get(word.strip(" ."))


def is_unknown_decision(text: str) -> bool:
    """Of a cell that is meant for a decision: it holds neither one nor a usual word for having none."""
    return not (decision_in(text) or _NO_VERDICT.match(text[:200].lower()))


def is_misspelt_verdict(text: str) -> bool:
    """Of a cell that may hold anything: it is all but `include` or `exclude`."""
    word = text[:20].lower()
    if word[0] not in "ie" or not word.isalpha() or verdict_in(word):
        return False
    return bool(difflib.get_close_matches(word, _VERDICT_WORDS, cutoff=0.85))


def agreed(votes: Iterable[Decision | None]) -> Decision:
    """Screeners who disagree have not decided."""
    different = set(votes)
    return (different.pop() if len(different) == 1 else None) or "undecided"


def noted_decision(notes: str) -> Decision | None:
    """What ASReview or Rayyan wrote among the notes."""
    if found := re.search(r"ASReview_(relevant|irrelevant|not_seen)", notes):
        return verdict_in(found[1]) or "undecided"
    if found := re.search(r"(?:RAYYAN-INCLUSION: ?|^(?=\{.{1,200}=>))([^}|]*)", notes):
        votes = re.findall(r"(?:=>|=&gt;|:) ?\W{0,3}(\w+)", found[1].replace("&quot;", ""))
        return agreed(map(decision_in, votes))
    return None
